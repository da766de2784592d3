// Top-k over windows of a row, turned into places in a cache. Each transform is one launch.

#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
!scores = tensor<?x?xf32>
!each = tensor<?xi32>
!best = tensor<?x64xi32>

// As FlashInfer's top_k_ragged_transform: positions in the window, plus each row's offset.
func.func @ragged(%scores: !scores, %starts: !each, %lengths: !each, %offsets: !each) -> !best {
  %zero = arith.constant 0 : i32
  %unused, %best = pluck.top_k %scores k(64) starts(%starts : !each) lengths(%lengths : !each) order(index)
      : !scores -> tensor<?x64xf32>, !best
  %out = linalg.generic {indexing_maps = [#row, #all], iterator_types = ["parallel", "parallel"]}
      ins(%offsets : !each) outs(%best : !best) {
  ^bb0(%offset: i32, %position: i32):
    %found = arith.cmpi sge, %position, %zero : i32
    %moved = arith.addi %position, %offset : i32
    %result = arith.select %found, %moved, %position : i32
    linalg.yield %result : i32
  } -> !best
  return %out : !best
}

// As its top_k_page_table_transform: a row belongs to a request, whose positions lie in pages.
func.func @page_table(%scores: !scores, %starts: !each, %lengths: !each, %requests: !each,
                      %pages: tensor<?x?xi32>, %page_size: i32) -> !best {
  %places = call @select(%scores, %starts, %lengths, %requests, %pages, %page_size)
      : (!scores, !each, !each, !each, tensor<?x?xi32>, i32) -> !best
  return %places : !best
}

func.func private @select(%scores: !scores, %starts: !each, %lengths: !each, %requests: !each,
                          %pages: tensor<?x?xi32>, %page_size: i32) -> !best {
  %zero = arith.constant 0 : i32
  %unused, %best = pluck.top_k %scores k(64) starts(%starts : !each) lengths(%lengths : !each) order(index)
      : !scores -> tensor<?x64xf32>, !best
  %out = linalg.generic {indexing_maps = [#row, #row, #all], iterator_types = ["parallel", "parallel"]}
      ins(%starts, %requests : !each, !each) outs(%best : !best) {
  ^bb0(%start: i32, %request: i32, %in_window: i32):
    %found = arith.cmpi sge, %in_window, %zero : i32
    %result = scf.if %found -> i32 {
      %position = arith.addi %start, %in_window : i32
      %number = arith.divui %position, %page_size : i32
      %in_page = arith.remui %position, %page_size : i32
      %i = arith.index_cast %request : i32 to index
      %j = arith.index_cast %number : i32 to index
      %page = tensor.extract %pages[%i, %j] : tensor<?x?xi32>
      %first = arith.muli %page, %page_size : i32
      %place = arith.addi %first, %in_page : i32
      scf.yield %place : i32
    } else {
      scf.yield %in_window : i32
    }
    linalg.yield %result : i32
  } -> !best
  return %out : !best
}

!q = tensor<1x4x1x32xf16>
!slots = tensor<?x2x2x32xf16>
!heads = tensor<1x2x?x32xf16>

// One half of the cache, keys or values, as attention wants it. No copy is made.
func.func private @heads(%slots: !slots, %half: index) -> !heads {
  %c0 = arith.constant 0 : index
  %count = tensor.dim %slots, %c0 : !slots
  %part = tensor.extract_slice %slots[0, %half, 0, 0] [%count, 1, 2, 32] [1, 1, 1, 1]
      : !slots to tensor<?x1x2x32xf16>
  %empty = tensor.empty(%count) : !heads
  %heads = linalg.transpose ins(%part : tensor<?x1x2x32xf16>) outs(%empty : !heads) permutation = [1, 2, 0, 3]
  return %heads : !heads
}

// One request's decoding step: its query attends to the 64 tokens that an indexer scores highest.
// The cache is [page, token in the page, key or value, key head, 32].
func.func @decode(%scores: !scores, %lengths: !each, %pages: tensor<?x?xi32>, %q: !q,
                  %cache: tensor<?x16x2x2x32xf16>) -> !q {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %page_size = arith.constant 16 : i32
  %zero = arith.constant dense<0> : tensor<1xi32>
  %zeros = tensor.cast %zero : tensor<1xi32> to !each
  %places = call @select(%scores, %zeros, %lengths, %zeros, %pages, %page_size)
      : (!scores, !each, !each, !each, tensor<?x?xi32>, i32) -> !best
  %row = tensor.cast %places : !best to tensor<1x64xi32>
  %columns = tensor.expand_shape %row [[0, 1], [2]] output_shape [1, 1, 64] : tensor<1x64xi32> into tensor<1x1x64xi32>
  %offsets = arith.constant dense<[[[0, 64]]]> : tensor<1x1x2xi32>

  %slots = tensor.collapse_shape %cache [[0, 1], [2], [3], [4]] : tensor<?x16x2x2x32xf16> into !slots
  %k = call @heads(%slots, %c0) : (!slots, index) -> !heads
  %v = call @heads(%slots, %c1) : (!slots, index) -> !heads
  %out = pluck.sparse_attention %q, %k, %v, %offsets, %columns
      : !q, !heads, !heads, tensor<1x1x2xi32>, tensor<1x1x64xi32> -> !q
  return %out : !q
}
