// RUN: pluck-opt %s --split-input-file --pluck-pool-constants | FileCheck %s
// RUN: pluck-opt %s --split-input-file --pluck-pool-constants=weights | FileCheck %s --check-prefix=FILE

// Equal bytes are stored once, whatever their types, and each constant is aligned to 16 bytes.
// CHECK: memref.global "private" constant @pluck_constants : memref<4116xi8>
// CHECK-NOT: memref.global
// CHECK: %[[POOL:.*]] = memref.get_global @pluck_constants
// CHECK: %[[A:.*]] = arith.constant 0
// CHECK: memref.view %[[POOL]][%[[A]]][] {{.*}} to memref<3xi8>
// CHECK: %[[B:.*]] = arith.constant 16
// CHECK: memref.view %[[POOL]][%[[B]]][] {{.*}} to memref<1025xf32>
// CHECK: %[[C:.*]] = arith.constant 16
// CHECK: memref.view %[[POOL]][%[[C]]][] {{.*}} to memref<25x41xi32>

// The file's header takes 256 bytes. What is left is too small for a pool.
// FILE: @pluck_weights : memref<4356xi8>
// FILE: memref.get_global @small
// FILE: arith.constant 256
memref.global "private" constant @small : memref<3xi8> = dense<[1, 2, 3]>
memref.global "private" constant @ones : memref<1025xf32> = dense<1.0>
memref.global "private" constant @bits : memref<25x41xi32> = dense<0x3F800000>
func.func @pooled() -> (memref<3xi8>, memref<1025xf32>, memref<25x41xi32>) {
  %a = memref.get_global @small : memref<3xi8>
  %b = memref.get_global @ones : memref<1025xf32>
  %c = memref.get_global @bits : memref<25x41xi32>
  return %a, %b, %c : memref<3xi8>, memref<1025xf32>, memref<25x41xi32>
}

// -----

// CHECK-LABEL: func @few
// CHECK-NEXT: memref.get_global @ones
memref.global "private" constant @ones : memref<1024xf32> = dense<1.0>
func.func @few() -> memref<1024xf32> {
  %a = memref.get_global @ones : memref<1024xf32>
  return %a : memref<1024xf32>
}
