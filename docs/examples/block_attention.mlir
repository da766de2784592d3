// Causal attention on blocks of 64 keys, with 8 query heads on 2 key heads.
!queries = tensor<1x8x?x128xbf16>
!keys = tensor<1x2x?x128xbf16>
!pattern = tensor<1x1x?xi32>

func.func @attend(%q: !queries, %k: !keys, %v: !keys, %offsets: !pattern, %columns: !pattern) -> !queries {
  %out = pluck.sparse_attention %q, %k, %v, %offsets, %columns block(64) causal
      : !queries, !keys, !keys, !pattern, !pattern -> !queries
  return %out : !queries
}
