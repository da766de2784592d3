// RUN: pluck-opt %s --split-input-file --verify-diagnostics

func.func @f(%t: tensor<8xi8>, %c: tensor<2x3xi64>) {
  // expected-error @below {{requires tokens to have rank 2, but found 1 (C1)}}
  %r:3 = pluck.moe_re_routing %t, %c
      : tensor<8xi8>, tensor<2x3xi64> -> tensor<8x4xi8>, tensor<8xi32>, tensor<3xi64>
  return
}

// -----

func.func @f(%t: tensor<8x4xi8>, %c: tensor<6xi64>) {
  // expected-error @below {{requires counts to have rank 2, but found 1 (C2)}}
  %r:3 = pluck.moe_re_routing %t, %c
      : tensor<8x4xi8>, tensor<6xi64> -> tensor<8x4xi8>, tensor<8xi32>, tensor<3xi64>
  return
}

// -----

func.func @f(%t: tensor<8x4xi8>, %c: tensor<2x3xi64>) {
  // expected-error @below {{requires dimension 1 of routed to be 4 (dimension 1 of tokens), but found 5 (C3)}}
  %r:3 = pluck.moe_re_routing %t, %c
      : tensor<8x4xi8>, tensor<2x3xi64> -> tensor<8x5xi8>, tensor<8xi32>, tensor<3xi64>
  return
}

// -----

func.func @f(%t: tensor<8x4xi8>, %c: tensor<2x3xi64>) {
  // expected-error @below {{requires dimension 0 of index to be 8 (dimension 0 of tokens), but found 7 (C4)}}
  %r:3 = pluck.moe_re_routing %t, %c
      : tensor<8x4xi8>, tensor<2x3xi64> -> tensor<8x4xi8>, tensor<7xi32>, tensor<3xi64>
  return
}

// -----

func.func @f(%t: tensor<8x4xi8>, %c: tensor<2x3xi64>) {
  // expected-error @below {{requires per_expert to hold 'i64', but found 'i32' (C5)}}
  %r:3 = pluck.moe_re_routing %t, %c
      : tensor<8x4xi8>, tensor<2x3xi64> -> tensor<8x4xi8>, tensor<8xi32>, tensor<3xi32>
  return
}

// -----

func.func @f(%t: tensor<8x4xi8>, %c: tensor<2x3xi64>, %s: tensor<8x1x3xf32>) {
  // expected-error @below {{requires dimension 2 of scales to be 2, but found 3 (C6)}}
  %r:4 = pluck.moe_re_routing %t, %c scales(%s : tensor<8x1x3xf32>)
      : tensor<8x4xi8>, tensor<2x3xi64> -> tensor<8x4xi8>, tensor<8xi32>, tensor<3xi64>, tensor<8x1x3xf32>
  return
}

// -----

func.func @f(%t: tensor<8x4xi8>, %c: tensor<2x3xi64>, %s: tensor<f32>) {
  // expected-error @below {{requires scales to have rank 1, 2 or 3, but found 0 (C6)}}
  %r:4 = pluck.moe_re_routing %t, %c scales(%s : tensor<f32>)
      : tensor<8x4xi8>, tensor<2x3xi64> -> tensor<8x4xi8>, tensor<8xi32>, tensor<3xi64>, tensor<f32>
  return
}

// -----

func.func @f(%t: tensor<8x4xi8>, %c: tensor<2x3xi64>, %s: tensor<8xf32>) {
  // expected-error @below {{requires 4 results with scales and 3 without, but found 3 (C7)}}
  %r:3 = pluck.moe_re_routing %t, %c scales(%s : tensor<8xf32>)
      : tensor<8x4xi8>, tensor<2x3xi64> -> tensor<8x4xi8>, tensor<8xi32>, tensor<3xi64>
  return
}

// -----

func.func @f(%t: tensor<2147483648x4xi8>, %c: tensor<2x3xi64>) {
  // expected-error @below {{but found 2147483648 (C8)}}
  %r:3 = pluck.moe_re_routing %t, %c
      : tensor<2147483648x4xi8>, tensor<2x3xi64> -> tensor<?x4xi8>, tensor<?xi32>, tensor<3xi64>
  return
}
