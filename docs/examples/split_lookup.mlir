// A table that is split by rows over four devices. Each device gets the rows of its share of the ids.
shard.grid @devices(shape = 4)

func.func @rows(%table: tensor<?x4xf32>, %ids: tensor<?xi32>) -> tensor<?x4xf32> {
  %split = shard.sharding @devices split_axes = [[0]] : !shard.sharding
  %part = shard.shard %table to %split : tensor<?x4xf32>
  %rows = pluck.embedding_lookup %part, %ids : tensor<?x4xf32>, tensor<?xi32> -> tensor<?x4xf32>
  %share = shard.shard %rows to %split : tensor<?x4xf32>
  return %share : tensor<?x4xf32>
}
