// RUN: pluck-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{requires dim to be an axis of scores, whose rank is 1, but found -2 (C1)}}
  %r:2 = pluck.top_k %x k(1) dim(-2) : tensor<4xf32> -> tensor<1xf32>, tensor<1xi32>
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error @below {{whose rank is 0, but found -1 (C1)}}
  %r:2 = pluck.top_k %x k(1) : tensor<f32> -> tensor<f32>, tensor<i32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{requires k to be at least 0, but found -1 (C2)}}
  %r:2 = pluck.top_k %x k(-1) : tensor<4xf32> -> tensor<?xf32>, tensor<?xi32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{requires k to be at most 4 (dimension 0 of scores), but found 5 (C2)}}
  %r:2 = pluck.top_k %x k(5) : tensor<4xf32> -> tensor<5xf32>, tensor<5xi32>
  return
}

// -----

func.func @f(%x: tensor<4x4xf32>, %n: tensor<4xi32>) {
  // expected-error @below {{requires the last axis for starts and lengths, but found axis 0 (C3)}}
  %r:2 = pluck.top_k %x k(1) dim(0) starts(%n : tensor<4xi32>) : tensor<4x4xf32> -> tensor<1x4xf32>, tensor<1x4xi32>
  return
}

// -----

func.func @f(%x: tensor<4x4xf32>, %n: tensor<i32>) {
  // expected-error @below {{requires lengths to have rank 1, but found 0 (C4)}}
  %r:2 = pluck.top_k %x k(1) lengths(%n : tensor<i32>) : tensor<4x4xf32> -> tensor<4x1xf32>, tensor<4x1xi32>
  return
}

// -----

func.func @f(%x: tensor<4x4xf32>, %n: tensor<3xi32>) {
  // expected-error @below {{requires dimension 0 of starts to be 4 (dimension 0 of scores), but found 3 (C4)}}
  %r:2 = pluck.top_k %x k(1) starts(%n : tensor<3xi32>) : tensor<4x4xf32> -> tensor<4x1xf32>, tensor<4x1xi32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{requires values to hold 'f32', but found 'f16' (C5)}}
  %r:2 = pluck.top_k %x k(1) : tensor<4xf32> -> tensor<1xf16>, tensor<1xi32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{requires dimension 0 of indices to be 1 (k), but found 2 (C6)}}
  %r:2 = pluck.top_k %x k(1) : tensor<4xf32> -> tensor<1xf32>, tensor<2xi32>
  return
}

// -----

func.func @f(%x: tensor<2147483648xf32>) {
  // expected-error @below {{to be at most 2147483647 (the limit of i32; use i64), but found 2147483648 (C7)}}
  %r:2 = pluck.top_k %x k(1) : tensor<2147483648xf32> -> tensor<1xf32>, tensor<1xi32>
  return
}

// -----

func.func @f(%x: tensor<4xui8>) {
  // expected-error @below {{operand #0 must be dense tensor (of rank 8 at most) of}}
  %r:2 = pluck.top_k %x k(1) : tensor<4xui8> -> tensor<1xui8>, tensor<1xi32>
  return
}

// -----

func.func @f(%x: tensor<1x1x1x1x1x1x1x1x1xf32>) {
  // expected-error @below {{operand #0 must be dense tensor (of rank 8 at most) of}}
  %r:2 = pluck.top_k %x k(1) : tensor<1x1x1x1x1x1x1x1x1xf32> -> tensor<1xf32>, tensor<1xi32>
  return
}
