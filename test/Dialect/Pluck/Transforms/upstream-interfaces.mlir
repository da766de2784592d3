// The stock mlir-opt drives the ops through the plugin.
// DEFINE: %{opt} = mlir-opt %s --load-dialect-plugin=%pluck_lib_dir/PluckPlugin.so
// RUN: %{opt} --transform-interpreter --canonicalize | FileCheck %s
// RUN: not %{opt} --transform-interpreter=entry-point=along_the_row 2>&1 | FileCheck %s --check-prefix=ROW
// RUN: %{opt} --resolve-ranked-shaped-type-result-dims | FileCheck %s --check-prefix=DIM
// RUN: %{opt} --one-shot-bufferize=bufferize-function-boundaries | FileCheck %s --check-prefix=BUFFERS

// CHECK-LABEL: @chain
// CHECK: scf.forall
// CHECK: %[[IDS:.*]] = tensor.extract_slice %arg1[%{{.*}}] [4] [1]
// CHECK: %[[ROWS:.*]] = pluck.embedding_lookup %arg0, %[[IDS]] {{.*}} : tensor<50x9xf32>, tensor<4xi32> -> tensor<4x9xf32>
// CHECK: pluck.top_k %[[ROWS]] k(2) : tensor<4x9xf32> -> tensor<4x2xf32>, tensor<4x2xi32>
// ROW: 'pluck.top_k' op cannot be tiled along loop 1
// BUFFERS: pluck.dispatch "pluck.embedding_lookup" {{.*}} outs(%{{.*}} : memref<8x9xf32>)
func.func @chain(%table: tensor<50x9xf32>, %ids: tensor<8xi32>) -> tensor<8x2xi32> {
  %rows = pluck.embedding_lookup %table, %ids {producer} : tensor<50x9xf32>, tensor<8xi32> -> tensor<8x9xf32>
  %v, %i = pluck.top_k %rows k(2) : tensor<8x9xf32> -> tensor<8x2xf32>, tensor<8x2xi32>
  return %i : tensor<8x2xi32>
}

// DIM-LABEL: @width
// DIM: tensor.dim %arg0, %c1
// DIM-NEXT: return
func.func @width(%table: tensor<?x?xf32>, %ids: tensor<8xi32>) -> index {
  %c1 = arith.constant 1 : index
  %rows = pluck.embedding_lookup %table, %ids : tensor<?x?xf32>, tensor<8xi32> -> tensor<8x?xf32>
  %width = tensor.dim %rows, %c1 : tensor<8x?xf32>
  return %width : index
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op) {
    %top = transform.structured.match ops{["pluck.top_k"]} in %root : (!op) -> !op
    %lookup = transform.structured.match attributes {producer} in %root : (!op) -> !op
    %tiled, %loop = transform.structured.tile_using_forall %top tile_sizes [4] : (!op) -> (!op, !op)
    %fused:2 = transform.structured.fuse_into_containing_op %lookup into %loop : (!op, !op) -> (!op, !op)
    transform.yield
  }
  transform.named_sequence @along_the_row(%root: !op) {
    %top = transform.structured.match ops{["pluck.top_k"]} in %root : (!op) -> !op
    %tiled:2 = transform.structured.tile_using_for %top tile_sizes [0, 3] : (!op) -> (!op, !op)
    transform.yield
  }
}
