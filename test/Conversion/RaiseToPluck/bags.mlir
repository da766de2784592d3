// RUN: pluck-opt %s --raise-to-pluck | FileCheck %s
// Near misses: a bag that includes its end, a sum along the rows, a last bag that ends early, and a
// sum that starts at 1.
// RUN: sed 's/before = arith.cmpi slt/before = arith.cmpi sle/; s/dimensions = .0.$/dimensions = [2]/' %s \
// RUN:   | pluck-opt --raise-to-pluck | FileCheck %s --check-prefix=MISS
// RUN: sed 's/count = arith.constant 17/count = arith.constant 16/; s/start = arith.constant 0.0/start = arith.constant 1.0/' %s \
// RUN:   | pluck-opt --raise-to-pluck | FileCheck %s --check-prefix=MISS
// MISS-NOT: pluck.embedding_bag

// CHECK-LABEL: func @embedding_bag
// CHECK-SAME: (%[[TABLE:.*]]: tensor<9x8xf32>, %[[IDS:.*]]: tensor<17xi64>, %[[STARTS:.*]]: tensor<4xi64>)
// CHECK: %[[OFFSETS:.*]] = tensor.concat dim(0) %[[STARTS]],
// CHECK: pluck.embedding_bag %[[TABLE]], %[[IDS]], %[[OFFSETS]] mode(sum)
// CHECK-NOT: linalg.generic
func.func @embedding_bag(%table: tensor<9x8xf32>, %ids: tensor<17xi64>, %starts: tensor<4xi64>) -> tensor<4x8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %bags = arith.constant 4 : index
  %count = arith.constant 17 : i64
  %zeros = arith.constant dense<0.0> : tensor<4x8xf32>
  %sums = linalg.generic {indexing_maps = [affine_map<(b, i, j) -> (i)>, affine_map<(b, i, j) -> (b)>, affine_map<(b, i, j) -> (b, j)>],
      iterator_types = ["parallel", "reduction", "parallel"]}
      ins(%ids, %starts : tensor<17xi64>, tensor<4xi64>) outs(%zeros : tensor<4x8xf32>) {
  ^bb0(%id: i64, %begin: i64, %sum: f32):
    %b = linalg.index 0 : index
    %i = linalg.index 1 : index
    %j = linalg.index 2 : index
    %next = arith.addi %b, %c1 : index
    %last = arith.cmpi eq, %next, %bags : index
    %safe = arith.select %last, %c0, %next : index
    %following = tensor.extract %starts[%safe] : tensor<4xi64>
    %end = arith.select %last, %count, %following : i64
    %position = arith.index_cast %i : index to i64
    %past = arith.cmpi slt, %begin, %position : i64
    %at = arith.cmpi eq, %begin, %position : i64
    %begun = arith.ori %past, %at : i1
    %before = arith.cmpi slt, %position, %end : i64
    %inside = arith.andi %begun, %before : i1
    %row = arith.index_cast %id : i64 to index
    %x = tensor.extract %table[%row, %j] : tensor<9x8xf32>
    %more = arith.addf %x, %sum : f32
    %new = arith.select %inside, %more, %sum : f32
    linalg.yield %new : f32
  } -> tensor<4x8xf32>
  return %sums : tensor<4x8xf32>
}

// The summed dimension of the ids moves last.
// CHECK-LABEL: func @summed_lookup
// CHECK-NOT: pluck.embedding_lookup
// CHECK: linalg.transpose
// CHECK: pluck.embedding_bag {{.*}} mode(sum) : tensor<9x4xf32>, tensor<16xi32>, tensor<5xi64>
// CHECK-NOT: linalg.reduce
func.func @summed_lookup(%table: tensor<9x4xf32>, %ids: tensor<4x4xi32>) -> tensor<4x4xf32> {
  %start = arith.constant 0.0 : f32
  %e = tensor.empty() : tensor<4x4xf32>
  %first = linalg.fill ins(%start : f32) outs(%e : tensor<4x4xf32>) -> tensor<4x4xf32>
  %rows = pluck.embedding_lookup %table, %ids : tensor<9x4xf32>, tensor<4x4xi32> -> tensor<4x4x4xf32>
  %sums = linalg.reduce { arith.addf } ins(%rows : tensor<4x4x4xf32>) outs(%first : tensor<4x4xf32>) dimensions = [0]
  return %sums : tensor<4x4xf32>
}

// CHECK-LABEL: func @weighted_sum
// CHECK: pluck.embedding_bag {{.*}} mode(sum) weights(%{{.*}} : tensor<64xf32>)
// CHECK-NOT: arith.mulf
func.func @weighted_sum(%table: tensor<9x8xf32>, %ids: tensor<8x8xi64>, %weights: tensor<8x8x1xf32>,
    %empty: tensor<8x8x8xf32>) -> tensor<8x8xf32> {
  %rows = pluck.embedding_lookup %table, %ids : tensor<9x8xf32>, tensor<8x8xi64> -> tensor<8x8x8xf32>
  %terms = linalg.generic {indexing_maps = [affine_map<(i, b, j) -> (i, b, 0)>, affine_map<(i, b, j) -> (i, b, j)>, affine_map<(i, b, j) -> (i, b, j)>],
      iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%weights, %rows : tensor<8x8x1xf32>, tensor<8x8x8xf32>) outs(%empty : tensor<8x8x8xf32>) {
  ^bb0(%weight: f32, %element: f32, %unused: f32):
    %term = arith.mulf %weight, %element : f32
    linalg.yield %term : f32
  } -> tensor<8x8x8xf32>
  %start = arith.constant 0.0 : f32
  %room = tensor.empty() : tensor<8x8xf32>
  %zeros = linalg.fill ins(%start : f32) outs(%room : tensor<8x8xf32>) -> tensor<8x8xf32>
  %sums = linalg.reduce { arith.addf } ins(%terms : tensor<8x8x8xf32>) outs(%zeros : tensor<8x8xf32>) dimensions = [0]
  return %sums : tensor<8x8xf32>
}
