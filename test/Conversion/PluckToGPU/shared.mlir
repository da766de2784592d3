// RUN: pluck-opt %s --convert-pluck-to-gpu="chip=sm_90" | FileCheck %s

// Ops that are alike launch one kernel, and another type needs another.
// CHECK: gpu.launch_func @pluck_kernels::@[[KERNEL:[a-z_0-9]+]] blocks
// CHECK: gpu.launch_func @pluck_kernels::@[[KERNEL]] blocks
// CHECK: gpu.launch_func @pluck_kernels::@[[KERNEL]]_{{[0-9]+}} blocks
// CHECK-COUNT-2: gpu.func
// CHECK-NOT: gpu.func
func.func @f(%x: tensor<64x256xf32>, %y: tensor<64x256xf32>, %z: tensor<64x256xi32>)
    -> (tensor<64x8xi32>, tensor<64x8xi32>, tensor<64x8xi32>) {
  %a:2 = pluck.top_k %x k(8) : tensor<64x256xf32> -> tensor<64x8xf32>, tensor<64x8xi32>
  %b:2 = pluck.top_k %y k(8) : tensor<64x256xf32> -> tensor<64x8xf32>, tensor<64x8xi32>
  %c:2 = pluck.top_k %z k(8) : tensor<64x256xi32> -> tensor<64x8xi32>, tensor<64x8xi32>
  return %a#1, %b#1, %c#1 : tensor<64x8xi32>, tensor<64x8xi32>, tensor<64x8xi32>
}
