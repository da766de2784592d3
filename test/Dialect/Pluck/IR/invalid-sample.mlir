// RUN: pluck-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<8xf32>, %u: tensor<1xf32>) {
  // expected-error @+1 {{requires logits to have rank 2, but found 1 (C1)}}
  %r:1 = pluck.sample %x, %u : tensor<8xf32>, tensor<1xf32> -> tensor<1xi32>
  return
}

// -----

func.func @f(%x: tensor<1x2147483648xf32>, %u: tensor<1xf32>) {
  // expected-error @+1 {{but found 2147483648 (C1)}}
  %r:1 = pluck.sample %x, %u : tensor<1x2147483648xf32>, tensor<1xf32> -> tensor<1xi64>
  return
}

// -----

func.func @f(%x: tensor<2x8xf32>, %u: tensor<3xf32>) {
  // expected-error @+1 {{but found 3 (C2)}}
  %r:1 = pluck.sample %x, %u : tensor<2x8xf32>, tensor<3xf32> -> tensor<2xi32>
  return
}

// -----

func.func @f(%x: tensor<2x8xf32>, %u: tensor<2xf32>, %k: tensor<i32>) {
  // expected-error @+1 {{requires top_k to have rank 1, but found 0 (C2)}}
  %r:1 = pluck.sample %x, %u top_k(%k : tensor<i32>) : tensor<2x8xf32>, tensor<2xf32> -> tensor<2xi32>
  return
}

// -----

func.func @f(%x: tensor<2x8xf32>, %u: tensor<2xf64>) {
  // expected-error @+1 {{operand #1 must be}}
  %r:1 = pluck.sample %x, %u : tensor<2x8xf32>, tensor<2xf64> -> tensor<2xi32>
  return
}

// -----

func.func @f(%x: tensor<2x8xf32>, %u: tensor<2xf32>) {
  // expected-error @+1 {{but found 3 (C3)}}
  %r:1 = pluck.sample %x, %u : tensor<2x8xf32>, tensor<2xf32> -> tensor<3xi32>
  return
}

// -----

func.func @f(%x: tensor<2x8xf16>, %u: tensor<2xf32>) {
  // expected-error @+1 {{(C4)}}
  %r:2 = pluck.sample %x, %u : tensor<2x8xf16>, tensor<2xf32> -> tensor<2xi32>, tensor<2xf32>
  return
}
