// A lookup and a batched product on eight devices, with gradients. The product is split four ways along its
// batch, and two ways along its inner dimension.
!table = tensor<64x64xf32>
!ids = tensor<64x32xi32>
!rows = tensor<64x32x64xf32>
!y = tensor<64x64x64xf32>
#bmk = affine_map<(b, m, n, k) -> (b, m, k)>
#bkn = affine_map<(b, m, n, k) -> (b, k, n)>
#bmn = affine_map<(b, m, n, k) -> (b, m, n)>

shard.grid @devices(shape = 4x2)

// The table's rows are split eight ways.
func.func @by_rows(%table: tensor<64x64xf32>, %ids: tensor<64x32xi32>, %y: tensor<64x64x64xf32>)
    -> tensor<64x32x64xf32> {
  %table_split = shard.sharding @devices split_axes = [[0, 1], []] : !shard.sharding
  %rows_split = shard.sharding @devices split_axes = [[0], [], [1]] : !shard.sharding
  %y_split = shard.sharding @devices split_axes = [[0], [1], []] : !shard.sharding
  %table_part = shard.shard %table to %table_split : tensor<64x64xf32>
  %y_part = shard.shard %y to %y_split : tensor<64x64x64xf32>
  %rows = pluck.embedding_lookup %table_part, %ids offset(0)
      : tensor<64x64xf32>, tensor<64x32xi32> -> tensor<64x32x64xf32>
  %rows_part = shard.shard %rows to %rows_split annotate_for_users : tensor<64x32x64xf32>
  %zero = arith.constant 0.0 : f32
  %init = tensor.empty() : tensor<64x32x64xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%init : tensor<64x32x64xf32>) -> tensor<64x32x64xf32>
  %out = linalg.batch_matmul ins(%rows_part, %y_part : tensor<64x32x64xf32>, tensor<64x64x64xf32>)
                             outs(%zeros : tensor<64x32x64xf32>) -> tensor<64x32x64xf32>
  return %out : tensor<64x32x64xf32>
}

// The table's columns are split eight ways.
func.func @by_columns(%table: tensor<64x64xf32>, %ids: tensor<64x32xi32>, %y: tensor<64x64x64xf32>)
    -> tensor<64x32x64xf32> {
  %table_split = shard.sharding @devices split_axes = [[], [0, 1]] : !shard.sharding
  %rows_split = shard.sharding @devices split_axes = [[0], [], [1]] : !shard.sharding
  %y_split = shard.sharding @devices split_axes = [[0], [1], []] : !shard.sharding
  %table_part = shard.shard %table to %table_split : tensor<64x64xf32>
  %y_part = shard.shard %y to %y_split : tensor<64x64x64xf32>
  %rows = pluck.embedding_lookup %table_part, %ids offset(0)
      : tensor<64x64xf32>, tensor<64x32xi32> -> tensor<64x32x64xf32>
  %rows_part = shard.shard %rows to %rows_split annotate_for_users : tensor<64x32x64xf32>
  %zero = arith.constant 0.0 : f32
  %init = tensor.empty() : tensor<64x32x64xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%init : tensor<64x32x64xf32>) -> tensor<64x32x64xf32>
  %out = linalg.batch_matmul ins(%rows_part, %y_part : tensor<64x32x64xf32>, tensor<64x64x64xf32>)
                             outs(%zeros : tensor<64x32x64xf32>) -> tensor<64x32x64xf32>
  return %out : tensor<64x32x64xf32>
}

// The gradients of @by_rows. The table's stays split as the table is.
func.func @by_rows_grad(%table: !table, %ids: !ids, %y: !y, %d_out: !rows) -> (!table, !y) {
  %table_split = shard.sharding @devices split_axes = [[0, 1], []] : !shard.sharding
  %y_split = shard.sharding @devices split_axes = [[0], [1], []] : !shard.sharding
  %table_part = shard.shard %table to %table_split : !table
  %y_part = shard.shard %y to %y_split : !y
  %no_rows = arith.constant dense<0.0> : !rows
  %no_y = arith.constant dense<0.0> : !y
  %d_rows = linalg.contract indexing_maps = [#bmn, #bkn, #bmk]
      ins(%d_out, %y_part : !rows, !y) outs(%no_rows : !rows) -> !rows
  %d_table = pluck.embedding_lookup_grad %d_rows, %ids rows(64) offset(0) : !rows, !ids -> !table
  %rows = pluck.embedding_lookup %table_part, %ids offset(0) : !table, !ids -> !rows
  %d_y = linalg.contract indexing_maps = [#bmk, #bmn, #bkn]
      ins(%rows, %d_out : !rows, !rows) outs(%no_y : !y) -> !y
  %d_table_part = shard.shard %d_table to %table_split : !table
  %d_y_part = shard.shard %d_y to %y_split : !y
  return %d_table_part, %d_y_part : !table, !y
}

// The gradients of @by_columns. The table's stays split as the table is.
func.func @by_columns_grad(%table: !table, %ids: !ids, %y: !y, %d_out: !rows) -> (!table, !y) {
  %table_split = shard.sharding @devices split_axes = [[], [0, 1]] : !shard.sharding
  %y_split = shard.sharding @devices split_axes = [[0], [1], []] : !shard.sharding
  %table_part = shard.shard %table to %table_split : !table
  %y_part = shard.shard %y to %y_split : !y
  %no_rows = arith.constant dense<0.0> : !rows
  %no_y = arith.constant dense<0.0> : !y
  %d_rows = linalg.contract indexing_maps = [#bmn, #bkn, #bmk]
      ins(%d_out, %y_part : !rows, !y) outs(%no_rows : !rows) -> !rows
  %d_table = pluck.embedding_lookup_grad %d_rows, %ids rows(64) offset(0) : !rows, !ids -> !table
  %rows = pluck.embedding_lookup %table_part, %ids offset(0) : !table, !ids -> !rows
  %d_y = linalg.contract indexing_maps = [#bmk, #bmn, #bkn]
      ins(%rows, %d_out : !rows, !rows) outs(%no_y : !y) -> !y
  %d_table_part = shard.shard %d_table to %table_split : !table
  %d_y_part = shard.shard %d_y to %y_split : !y
  return %d_table_part, %d_y_part : !table, !y
}
