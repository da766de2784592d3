// What is not Pluck's stays as it is.
// RUN: pluck-opt %s --allow-unregistered-dialect --pluck-to-nvvm-pipeline | FileCheck %s
// RUN: mlir-opt %s --allow-unregistered-dialect --load-dialect-plugin=%pluck_lib_dir/PluckPlugin.so \
// RUN:   --load-pass-plugin=%pluck_lib_dir/PluckPlugin.so --pass-pipeline="builtin.module(pluck-to-nvvm-pipeline)" \
// RUN:   | FileCheck %s

// CHECK-LABEL: gpu.module @own {
// CHECK-NEXT: gpu.func @kernel
gpu.module @own {
  gpu.func @kernel() kernel { gpu.return }
}

// CHECK-LABEL: @unrelated(%arg0: tensor<4xf32>, %arg1: memref<4xf32>) -> tensor<4xf32>
// CHECK-NEXT: arith.constant 7
// CHECK-NEXT: memref.alloc
// CHECK-NEXT: memref.copy
// CHECK-NEXT: return %arg0
func.func @unrelated(%x: tensor<4xf32>, %m: memref<4xf32>) -> tensor<4xf32> {
  %unused = arith.constant 7 : i32
  %own = memref.alloc() : memref<4xf32>
  memref.copy %m, %own : memref<4xf32> to memref<4xf32>
  return %x : tensor<4xf32>
}

// The scratch that a foreign op gets may outlive the function, and the other is freed.
// CHECK-LABEL: @between(
// CHECK: "other.before"({{.*}}) : (tensor<4x9xf32>) -> tensor<4x9xf32>
// CHECK-COUNT-2: gpu.alloc
// CHECK: gpu.launch_func @pluck_kernels::@top_k
// CHECK: "other.after"({{.*}}) : (tensor<4x2xi32>) -> ()
// CHECK: memref.copy
// CHECK: gpu.dealloc {{.*}} : memref<4x2xf32>
// CHECK-NOT: gpu.dealloc
func.func @between(%x: tensor<4x9xf32>, %a: memref<4xf32>, %b: memref<4xf32>) {
  %y = "other.before"(%x) : (tensor<4x9xf32>) -> tensor<4x9xf32>
  %v, %i = pluck.top_k %y k(2) : tensor<4x9xf32> -> tensor<4x2xf32>, tensor<4x2xi32>
  "other.after"(%i) : (tensor<4x2xi32>) -> ()
  memref.copy %a, %b : memref<4xf32> to memref<4xf32>
  return
}

// CHECK-LABEL: @callee(%arg0: tensor<8x4xf32>, %arg1: tensor<3xi32>) -> tensor<3x4xf32>
// CHECK: gpu.launch_func
func.func private @callee(%t: tensor<8x4xf32>, %i: tensor<3xi32>) -> tensor<3x4xf32> {
  %r = pluck.embedding_lookup %t, %i : tensor<8x4xf32>, tensor<3xi32> -> tensor<3x4xf32>
  return %r : tensor<3x4xf32>
}

// CHECK-LABEL: @caller(%arg0: tensor<8x4xf32>
func.func @caller(%t: tensor<8x4xf32>, %i: tensor<3xi32>) -> tensor<3x4xf32> {
  %r = call @callee(%t, %i) : (tensor<8x4xf32>, tensor<3xi32>) -> tensor<3x4xf32>
  return %r : tensor<3x4xf32>
}
