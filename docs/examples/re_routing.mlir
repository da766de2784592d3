// Tokens from an all-to-all, grouped by expert.
func.func @regroup(%tokens: tensor<?x?xf16>, %counts: tensor<?x?xi64>)
    -> (tensor<?x?xf16>, tensor<?xi32>, tensor<?xi64>) {
  %routed, %index, %per_expert = pluck.moe_re_routing %tokens, %counts
      : tensor<?x?xf16>, tensor<?x?xi64> -> tensor<?x?xf16>, tensor<?xi32>, tensor<?xi64>
  return %routed, %index, %per_expert : tensor<?x?xf16>, tensor<?xi32>, tensor<?xi64>
}
