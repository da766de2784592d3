// The five likeliest tokens of each row of logits.
func.func @sample(%logits: tensor<?x?xf32>) -> (tensor<?x5xf32>, tensor<?x5xi32>) {
  %values, %tokens = pluck.top_k %logits k(5)
      : tensor<?x?xf32> -> tensor<?x5xf32>, tensor<?x5xi32>
  return %values, %tokens : tensor<?x5xf32>, tensor<?x5xi32>
}
