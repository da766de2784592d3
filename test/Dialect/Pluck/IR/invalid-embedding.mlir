// RUN: pluck-opt %s --split-input-file --verify-diagnostics

func.func @f(%t: tensor<4xf32>, %i: tensor<3xi32>) {
  // expected-error @below {{requires table to have rank 2, but found 1 (C1)}}
  %r = pluck.embedding_lookup %t, %i : tensor<4xf32>, tensor<3xi32> -> tensor<3xf32>
  return
}

// -----

func.func @f(%t: tensor<4x2xf32>, %i: tensor<3xi32>) {
  // expected-error @below {{requires rows to hold 'f32', but found 'i32' (C2)}}
  %r = pluck.embedding_lookup %t, %i : tensor<4x2xf32>, tensor<3xi32> -> tensor<3x2xi32>
  return
}

// -----

func.func @f(%t: tensor<4x2xf32>, %i: tensor<3xi32>) {
  // expected-error @below {{requires dimension 1 of rows to be 2 (dimension 1 of table), but found 5 (C3)}}
  %r = pluck.embedding_lookup %t, %i : tensor<4x2xf32>, tensor<3xi32> -> tensor<3x5xf32>
  return
}

// -----

func.func @f(%t: tensor<4x2xi4>, %i: tensor<3xi32>) {
  // expected-error @below {{must be dense tensor}}
  %r = pluck.embedding_lookup %t, %i : tensor<4x2xi4>, tensor<3xi32> -> tensor<3x2xi4>
  return
}
