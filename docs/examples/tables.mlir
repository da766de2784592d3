// Two tables of a recommender, of any sizes. More tables take no more launches.

!matrix = tensor<?x?xf32>
!state = tensor<?xf32>
!ids = tensor<?xi64>

func.func @pool(%users: !matrix, %user_ids: !ids, %user_offsets: !ids,
                %items: !matrix, %item_ids: !ids, %item_offsets: !ids) -> !matrix {
  %a = pluck.embedding_bag %users, %user_ids, %user_offsets mode(sum) : !matrix, !ids, !ids -> !matrix
  %b = pluck.embedding_bag %items, %item_ids, %item_offsets mode(mean) : !matrix, !ids, !ids -> !matrix
  %pooled = tensor.concat dim(1) %a, %b : (!matrix, !matrix) -> !matrix
  return %pooled : !matrix
}

// Row-wise Adagrad on one table, from the gradient of its bags.
func.func @step(%table: !matrix {pluck.in_place = 0}, %state: !state {pluck.in_place = 1},
                %ids: !ids, %offsets: !ids, %grad: !matrix, %rate: f32) -> (!matrix, !state) {
  %zero = arith.constant 0 : index
  %rows = tensor.dim %table, %zero : !matrix
  %row_ids, %d_rows, %count = pluck.embedding_bag_sparse_grad %grad, %ids, %offsets
      rows(%rows) mode(sum) : !matrix, !ids, !ids -> !ids, !matrix, tensor<i64>
  %table2, %state2 = pluck.embedding_adagrad %table, %state, %row_ids, %d_rows rate(%rate)
      : !matrix, !state, !ids, !matrix -> !matrix, !state
  return %table2, %state2 : !matrix, !state
}
