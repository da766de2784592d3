// RUN: pluck-opt %s --split-input-file --verify-diagnostics --convert-pluck-to-gpu | FileCheck %s
// RUN: pluck-opt %s --split-input-file --verify-diagnostics --convert-pluck-to-linalg --pluck-bufferize --cse --canonicalize \
// RUN:   | FileCheck %s --check-prefix=CPU

!table = tensor<?x8xf32>
// CHECK: func.func @twice(%arg0: memref<?x8xf32> {pluck.in_place = 0 : i64}, %arg1: memref<4xi32>)
// CHECK-NOT: @copy
// CPU-LABEL: @twice
// CPU-NOT: memref.copy
// CPU-NOT: memref.alloc{{.*}}?x8xf32
func.func @twice(%table: !table {pluck.in_place = 0}, %ids: tensor<4xi32>) -> !table {
  %0 = pluck.embedding_renorm %table, %ids max_norm(1) : !table, tensor<4xi32> -> !table
  %rows = pluck.embedding_lookup %0, %ids : !table, tensor<4xi32> -> tensor<4x8xf32>
  %1 = pluck.embedding_update %0, %ids, %rows mode(add) : !table, tensor<4xi32>, tensor<4x8xf32> -> !table
  return %1 : !table
}

// -----

// expected-error @below {{requires pluck.in_place on argument 0 to name one of the 1 results, but found 1 : i64}}
func.func @f(%a: tensor<4xf32> {pluck.in_place = 1}) -> tensor<4xf32> {
  return %a : tensor<4xf32>
}

// -----

// expected-error @below {{to name a tensor of its own type, 'tensor<4xf32>', but found 'tensor<?xf32>'}}
func.func @f(%a: tensor<4xf32> {pluck.in_place = 0}, %b: tensor<?xf32>) -> tensor<?xf32> {
  return %b : tensor<?xf32>
}

// -----

// expected-error @below {{on argument 1 to name a result that no other argument names, but found 0}}
func.func @f(%a: tensor<4xf32> {pluck.in_place = 0}, %b: tensor<4xf32> {pluck.in_place = 0}) -> tensor<4xf32> {
  return %b : tensor<4xf32>
}
