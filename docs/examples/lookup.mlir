// The row of each id.
func.func @embed(%table: tensor<?x?xf32>, %ids: tensor<?xi32>) -> tensor<?x?xf32> {
  %rows = pluck.embedding_lookup %table, %ids : tensor<?x?xf32>, tensor<?xi32> -> tensor<?x?xf32>
  return %rows : tensor<?x?xf32>
}
