!matrix = tensor<?x?xf32>
!slots = tensor<?x?xi32>
!index = tensor<?xi32>

// A token's gradient is the sum of its copies'.
func.func @dispatch_grad(%d_rows: !matrix, %slots: !slots) -> !matrix {
  %d_tokens = pluck.moe_combine %d_rows, %slots : !matrix, !slots -> !matrix
  return %d_tokens : !matrix
}

func.func @combine_grad(%d_out: !matrix, %rows: !matrix, %slots: !slots, %weights: !matrix)
    -> (!matrix, !matrix) {
  %c0 = arith.constant 0 : index
  %count = tensor.dim %rows, %c0 : !matrix
  %d_rows = pluck.moe_combine_grad %d_out, %slots rows(%count) weights(%weights : !matrix)
      : !matrix, !slots -> !matrix
  %d_weights = pluck.moe_combine_weights_grad %d_out, %rows, %slots
      : !matrix, !matrix, !slots -> !matrix
  return %d_rows, %d_weights : !matrix, !matrix
}

// With idx_type(gather), re-routing is a lookup by its index. offset(0) lets the index be -1.
func.func @re_routing_grad(%d_routed: !matrix, %index: !index) -> !matrix {
  %c0 = arith.constant 0 : index
  %count = tensor.dim %d_routed, %c0 : !matrix
  %d_tokens = pluck.embedding_lookup_grad %d_routed, %index rows(%count) offset(0)
      : !matrix, !index -> !matrix
  return %d_tokens : !matrix
}

// With idx_type(scatter), the way back is itself a lookup, which takes one launch and no sort.
func.func @re_routing_scatter_grad(%d_routed: !matrix, %index: !index) -> !matrix {
  %d_tokens = pluck.embedding_lookup %d_routed, %index offset(0) : !matrix, !index -> !matrix
  return %d_tokens : !matrix
}
