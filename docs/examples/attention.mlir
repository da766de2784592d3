// Attention under one pattern that all batches and heads share.
!heads = tensor<?x?x?x?xf32>
!pattern = tensor<1x1x?xi32>

func.func @attend(%q: !heads, %k: !heads, %v: !heads, %offsets: !pattern, %columns: !pattern) -> !heads {
  %out = pluck.sparse_attention %q, %k, %v, %offsets, %columns
      : !heads, !heads, !heads, !pattern, !pattern -> !heads
  return %out : !heads
}
