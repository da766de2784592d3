#each = affine_map<(i, j) -> (i, j)>
// Tokens that were seen have a positive logit halved, and a negative one doubled.
func.func @next(%x: tensor<?x?xbf16>, %bias: tensor<?xf32>, %allowed: tensor<?x?xi1>,
                %seen: tensor<?x?xi1>, %u: tensor<?xf32>, %k: tensor<?xi64>, %p: tensor<?xf32>)
    -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = tensor.dim %x, %c0 : tensor<?x?xbf16>
  %size = tensor.dim %x, %c1 : tensor<?x?xbf16>
  %empty = tensor.empty(%rows, %size) : tensor<?x?xf32>
  %logits = linalg.generic {
      indexing_maps = [#each, affine_map<(i, j) -> (j)>, #each, #each, #each],
      iterator_types = ["parallel", "parallel"]}
      ins(%x, %bias, %allowed, %seen
          : tensor<?x?xbf16>, tensor<?xf32>, tensor<?x?xi1>, tensor<?x?xi1>)
      outs(%empty : tensor<?x?xf32>) {
  ^bb0(%raw: bf16, %added: f32, %is_allowed: i1, %is_seen: i1, %unused: f32):
    %two = arith.constant 2.0 : f32
    %never = arith.constant 0xFF800000 : f32
    %wide = arith.extf %raw : bf16 to f32
    %sum = arith.addf %wide, %added : f32
    %half = arith.divf %sum, %two : f32
    %double = arith.mulf %sum, %two : f32
    %lower = arith.minimumf %half, %double : f32
    %penalized = arith.select %is_seen, %lower, %sum : f32
    %masked = arith.select %is_allowed, %penalized, %never : f32
    linalg.yield %masked : f32
  } -> tensor<?x?xf32>
  %tokens = pluck.sample %logits, %u top_k(%k : tensor<?xi64>) top_p(%p : tensor<?xf32>)
      : tensor<?x?xf32>, tensor<?xf32> -> tensor<?xi32>
  return %tokens : tensor<?xi32>
}
