// The lowering leaves only upstream ops, which the stock tools then run.
// RUN: pluck-opt %s --convert-pluck-to-linalg | FileCheck %s --check-prefix=IR --implicit-check-not=pluck.
// RUN: pluck-opt %s --convert-pluck-to-linalg \
// RUN:   | mlir-opt --one-shot-bufferize --scf-forall-to-for --convert-linalg-to-loops --expand-strided-metadata \
// RUN:       --lower-affine --convert-scf-to-cf --convert-vector-to-llvm --convert-to-llvm --reconcile-unrealized-casts \
// RUN:   | mlir-runner -e main --entry-point-result=i32 | FileCheck %s

// IR: scf.forall
// IR: linalg.generic
// The second best of the second row is entry 2, whose row of the table ends in 31.
// CHECK: 31
func.func @main() -> i32 {
  %scores = arith.constant dense<[[1.0, 2.0, 3.0, 4.0], [0.0, 9.0, 5.0, 5.0]]> : tensor<2x4xf32>
  %table = arith.constant dense<[[10, 11], [20, 21], [30, 31], [40, 41]]> : tensor<4x2xi32>
  %v, %i = pluck.top_k %scores k(2) : tensor<2x4xf32> -> tensor<2x2xf32>, tensor<2x2xi32>
  %rows = pluck.embedding_lookup %table, %i : tensor<4x2xi32>, tensor<2x2xi32> -> tensor<2x2x2xi32>
  %c1 = arith.constant 1 : index
  %last = tensor.extract %rows[%c1, %c1, %c1] : tensor<2x2x2xi32>
  return %last : i32
}
