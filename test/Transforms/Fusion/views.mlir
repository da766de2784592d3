// RUN: pluck-opt %s --pluck-lower-to-elements --canonicalize --cse --pluck-fuse-dispatches \
// RUN:   | FileCheck %s --implicit-check-not=linalg.generic

!q = tensor<2x4x1x24xf32>
!keys = tensor<1x1x9x24xf32>
!values = tensor<1x1x9x16xf32>
!lists = tensor<2x1x1x3xi32>

// An attention that is no dispatch, as on the CPU, reads a slice where it lies too.
// CHECK-LABEL: func @latent
// CHECK: %[[V:.*]] = pluck.view %arg1 {{.*}} strides[{{.*}}, %c24{{[_0-9]*}}, %c1{{(_[0-9]+)?}}]
// CHECK: pluck.selected_attention %arg0, %arg1, %[[V]], %arg2
func.func @latent(%q: !q, %k: !keys, %i: !lists) -> tensor<2x4x1x16xf32> {
  %v = tensor.extract_slice %k[0, 0, 0, 0] [1, 1, 9, 16] [1, 1, 1, 1] : !keys to !values
  %out = pluck.selected_attention %q, %k, %v, %i : !q, !keys, !values, !lists -> tensor<2x4x1x16xf32>
  return %out : tensor<2x4x1x16xf32>
}
