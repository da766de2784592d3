// One step of decoding for a batch of requests, over a paged latent cache. It takes 3 launches.

!scores = tensor<?x?xf32>
!lengths = tensor<?xi32>
!pages = tensor<?x?xi32>
!best = tensor<?x2048xi32>
!lists = tensor<?x1x1x2048xi32>
!q = tensor<?x16x1x576xbf16>
!out = tensor<?x16x1x512xbf16>
!cache = tensor<?x64x576xbf16>
!keys = tensor<1x1x?x576xbf16>
!values = tensor<1x1x?x512xbf16>

// `scores` and `pages` have a row for each request. The cache is [page, token in the page, 576].
func.func @decode(%scores: !scores, %lengths: !lengths, %pages: !pages, %q: !q, %cache: !cache) -> !out {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0 : i32
  %page_size = arith.constant 64 : i32

  // Each request's 2048 best tokens. A shorter request's list ends in -1.
  %unused, %best = pluck.top_k %scores k(2048) lengths(%lengths : !lengths) order(index)
      : !scores -> tensor<?x2048xf32>, !best

  // Their places in the cache. Top-k's kernel does this as it writes.
  %places = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>],
                            iterator_types = ["parallel", "parallel"]} outs(%best : !best) {
  ^bb0(%token: i32):
    %request = linalg.index 0 : index
    %found = arith.cmpi sge, %token, %zero : i32
    %result = scf.if %found -> i32 {
      %number = arith.divui %token, %page_size : i32
      %column = arith.index_cast %number : i32 to index
      %page = tensor.extract %pages[%request, %column] : !pages
      %first = arith.muli %page, %page_size : i32
      %in_page = arith.remui %token, %page_size : i32
      %place = arith.addi %first, %in_page : i32
      scf.yield %place : i32
    } else {
      scf.yield %token : i32
    }
    linalg.yield %result : i32
  } -> !best

  // None of these copies anything. The values are the first 512 columns of the keys.
  %requests = tensor.dim %places, %c0 : !best
  %lists = tensor.expand_shape %places [[0, 1, 2], [3]] output_shape [%requests, 1, 1, 2048] : !best into !lists
  %rows = tensor.collapse_shape %cache [[0, 1], [2]] : !cache into tensor<?x576xbf16>
  %count = tensor.dim %rows, %c0 : tensor<?x576xbf16>
  %k = tensor.expand_shape %rows [[0, 1, 2], [3]] output_shape [1, 1, %count, 576] : tensor<?x576xbf16> into !keys
  %v = tensor.extract_slice %k[0, 0, 0, 0] [1, 1, %count, 512] [1, 1, 1, 1] : !keys to !values

  %out = pluck.selected_attention %q, %k, %v, %lists : !q, !keys, !values, !lists -> !out
  return %out : !out
}
