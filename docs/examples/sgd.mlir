// One step of SGD. The table is updated in place, so the step costs what its ids do, however large
// the table is. %grad is the gradient of the rows that %ids looked up.
func.func @step(%table: tensor<?x?xf32> {pluck.in_place = 0}, %ids: tensor<?xi64>,
                %grad: tensor<?x?xf32>, %rate: f32) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %table, %c0 : tensor<?x?xf32>
  %row_ids, %d_rows, %count = pluck.embedding_lookup_sparse_grad %grad, %ids rows(%rows)
      : tensor<?x?xf32>, tensor<?xi64> -> tensor<?xi64>, tensor<?x?xf32>, tensor<i64>
  %descent = arith.negf %rate : f32
  %new = pluck.embedding_update %table, %row_ids, %d_rows mode(add) scale(%descent)
      : tensor<?x?xf32>, tensor<?xi64>, tensor<?x?xf32> -> tensor<?x?xf32>
  return %new : tensor<?x?xf32>
}
