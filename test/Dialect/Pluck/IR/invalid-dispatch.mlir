// RUN: pluck-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: memref<4xf32>) {
  // expected-error @below {{requires the name of a public op}}
  pluck.dispatch "arith.addf" {} ins(%x : memref<4xf32>) outs(%x : memref<4xf32>)
  return
}

// -----

func.func @f(%x: memref<4xf32>, %i: memref<i32>) {
  // expected-error @below {{requires table to have rank 2}}
  pluck.dispatch "pluck.embedding_lookup" {} ins(%x, %i : memref<4xf32>, memref<i32>) outs(%x : memref<4xf32>)
  return
}
