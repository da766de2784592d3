// Remarks say what was fused, why something was not, and which kernels each op got.
// RUN: pluck-compile %s -o %t --remarks 2>&1 | FileCheck %s --implicit-check-not=remark:
// RUN: pluck-compile %s -o %t --remarks --no-fusion 2>&1 | FileCheck %s --check-prefix=APART --implicit-check-not="fused into"
// RUN: pluck-compile %s -o %t 2>&1 | count 0

func.func @fused(%x: tensor<64x256xf32>) -> tensor<64x8xf32> {
  // CHECK-DAG: mlir:[[@LINE+2]]:{{.*}} remark: fused into top-k's loads
  // APART: mlir:[[@LINE+1]]:{{.*}} remark: runs as elements
  %scores = arith.negf %x : tensor<64x256xf32>
  // CHECK-DAG: mlir:[[@LINE+1]]:{{.*}} remark: runs as top_k_warp
  %best:2 = pluck.top_k %scores k(8) : tensor<64x256xf32> -> tensor<64x8xf32>, tensor<64x8xi32>
  // CHECK-DAG: mlir:[[@LINE+1]]:{{.*}} remark: fused into top-k's stores
  %p = linalg.softmax dimension(1) ins(%best#0 : tensor<64x8xf32>) outs(%best#0 : tensor<64x8xf32>) -> tensor<64x8xf32>
  return %p : tensor<64x8xf32>
}

func.func @kept(%x: tensor<64xf32>) -> (tensor<64xf32>, tensor<64xf32>) {
  // CHECK-DAG: mlir:[[@LINE+2]]:{{.*}} remark: not fused: its result is used more than once
  // CHECK-DAG: mlir:[[@LINE+1]]:{{.*}} remark: runs as elements
  %y = math.exp %x : tensor<64xf32>
  // CHECK-DAG: mlir:[[@LINE+1]]:{{.*}} remark: runs as elements
  %z = arith.negf %y : tensor<64xf32>
  return %y, %z : tensor<64xf32>, tensor<64xf32>
}
