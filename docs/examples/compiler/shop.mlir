// The two best items for each of some users.
func.func @best_items(%ratings: tensor<?x?xf32>, %users: tensor<?xi32>) -> tensor<?x2xi32> {
  %items = "rec.recommend"(%ratings, %users) : (tensor<?x?xf32>, tensor<?xi32>) -> tensor<?x2xi32>
  return %items : tensor<?x2xi32>
}
