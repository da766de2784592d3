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

// -----

func.func @f(%l: tensor<3x2049xf32>) {
  // expected-error @below {{requires dimension 1 of logits to be at most 2048, but found 2049 (C1)}}
  %r:2 = pluck.moe_gate %l k(2)
      : tensor<3x2049xf32> -> tensor<3x2xf32>, tensor<3x2xi32>
  return
}

// -----

func.func @f(%l: tensor<3x8xf32>, %b: tensor<7xf32>) {
  // expected-error @below {{requires dimension 0 of bias to be 8 (dimension 1 of logits), but found 7 (C2)}}
  %r:2 = pluck.moe_gate %l k(2) bias(%b : tensor<7xf32>)
      : tensor<3x8xf32> -> tensor<3x2xf32>, tensor<3x2xi32>
  return
}

// -----

func.func @f(%l: tensor<3x8xf32>) {
  // expected-error @below {{requires groups to divide 8 (dimension 1 of logits), but found 3 (C3)}}
  %r:2 = pluck.moe_gate %l k(2) groups(3)
      : tensor<3x8xf32> -> tensor<3x2xf32>, tensor<3x2xi32>
  return
}

// -----

func.func @f(%l: tensor<3x8xf32>) {
  // expected-error @below {{requires groups with keep_groups (C3)}}
  %r:2 = pluck.moe_gate %l k(2) keep_groups(1)
      : tensor<3x8xf32> -> tensor<3x2xf32>, tensor<3x2xi32>
  return
}

// -----

func.func @f(%l: tensor<3x8xf32>) {
  // expected-error @below {{requires keep_groups to be at most 2, but found 3 (C3)}}
  %r:2 = pluck.moe_gate %l k(2) groups(2) keep_groups(3)
      : tensor<3x8xf32> -> tensor<3x2xf32>, tensor<3x2xi32>
  return
}

// -----

func.func @f(%l: tensor<3x8xf32>, %b: tensor<8xf32>) {
  // expected-error @below {{requires the size of a group to be at least 2 (with a bias), but found 1 (C4)}}
  %r:2 = pluck.moe_gate %l k(2) groups(8) bias(%b : tensor<8xf32>)
      : tensor<3x8xf32> -> tensor<3x2xf32>, tensor<3x2xi32>
  return
}

// -----

func.func @f(%l: tensor<3x8xf32>) {
  // expected-error @below {{requires k to be at most 1 (the experts of the kept groups), but found 2 (C5)}}
  %r:2 = pluck.moe_gate %l k(2) groups(8) keep_groups(1)
      : tensor<3x8xf32> -> tensor<3x2xf32>, tensor<3x2xi32>
  return
}

// -----

func.func @f(%l: tensor<3x8xf32>) {
  // expected-error @below {{requires dimension 1 of weights to be 3 (k), but found 2 (C6)}}
  %r:2 = pluck.moe_gate %l k(3)
      : tensor<3x8xf32> -> tensor<3x2xf32>, tensor<3x2xi32>
  return
}

// -----

func.func @f(%l: tensor<4x8xf32>, %e: tensor<3x2xi32>) {
  // expected-error @below {{requires dimension 0 of experts to be 4 (dimension 0 of tokens), but found 3 (C1)}}
  %r:3 = pluck.moe_dispatch %l, %e num_experts(4)
      : tensor<4x8xf32>, tensor<3x2xi32> -> tensor<6x8xf32>, tensor<3x2xi32>, tensor<4xi32>
  return
}

// -----

func.func @f(%l: tensor<3x8xf32>, %e: tensor<3x2xi32>) {
  // expected-error @below {{requires align to be at least 1, but found 0 (C2)}}
  %r:3 = pluck.moe_dispatch %l, %e num_experts(4) align(0)
      : tensor<3x8xf32>, tensor<3x2xi32> -> tensor<6x8xf32>, tensor<3x2xi32>, tensor<4xi32>
  return
}

// -----

func.func @f(%l: tensor<3x8xf32>, %e: tensor<3x2xi32>) {
  // expected-error @below {{requires dimension 0 of rows to be 18 (the choices and the room to align them), but found 6 (C3)}}
  %r:3 = pluck.moe_dispatch %l, %e num_experts(4) align(4)
      : tensor<3x8xf32>, tensor<3x2xi32> -> tensor<6x8xf32>, tensor<3x2xi32>, tensor<4xi32>
  return
}

// -----

func.func @f(%l: tensor<3x8xf32>, %e: tensor<3x2xi32>) {
  // expected-error @below {{requires dimension 0 of per_expert to be 5 (num_experts), but found 4 (C5)}}
  %r:3 = pluck.moe_dispatch %l, %e num_experts(5)
      : tensor<3x8xf32>, tensor<3x2xi32> -> tensor<6x8xf32>, tensor<3x2xi32>, tensor<4xi32>
  return
}

// -----

func.func @f(%l: tensor<3x8xf32>, %e: tensor<3x2xi32>) {
  // expected-error @below {{requires 4 results with scales and 3 without, but found 3 (C7)}}
  %r:3 = pluck.moe_dispatch %l, %e num_experts(4) scales(%l : tensor<3x8xf32>)
      : tensor<3x8xf32>, tensor<3x2xi32> -> tensor<6x8xf32>, tensor<3x2xi32>, tensor<4xi32>
  return
}

// -----

func.func @f(%l: tensor<3x8xf32>, %e: tensor<3x2xi32>, %x: tensor<6x8xf32>) {
  // expected-error @below {{requires dimension 1 of weights to be 2 (dimension 1 of slots), but found 8 (C2)}}
  %r = pluck.moe_combine %x, %e weights(%l : tensor<3x8xf32>)
      : tensor<6x8xf32>, tensor<3x2xi32> -> tensor<3x8xf32>
  return
}

// -----

func.func @f(%e: tensor<3x2xi32>, %x: tensor<6x8xf32>) {
  // expected-error @below {{requires dimension 0 of out to be 3 (dimension 0 of slots), but found 6 (C3)}}
  %r = pluck.moe_combine %x, %e
      : tensor<6x8xf32>, tensor<3x2xi32> -> tensor<6x8xf32>
  return
}

// -----

func.func @f(%e: tensor<3x2xi32>, %x: tensor<6x8xf32>) {
  // expected-error @below {{requires dimension 0 of slots to be 6 (dimension 0 of grad), but found 3 (C1)}}
  %r = pluck.moe_combine_grad %x, %e rows(6)
      : tensor<6x8xf32>, tensor<3x2xi32> -> tensor<6x8xf32>
  return
}

// -----

func.func @f(%l: tensor<3x8xf32>, %e: tensor<3x2xi32>, %x: tensor<6x8xf32>) {
  // expected-error @below {{requires dimension 1 of d_weights to be 2 (dimension 1 of slots), but found 8 (C3)}}
  %r = pluck.moe_combine_weights_grad %l, %x, %e
      : tensor<3x8xf32>, tensor<6x8xf32>, tensor<3x2xi32> -> tensor<3x8xf32>
  return
}

// -----

func.func @f(%x: tensor<2x40xf16>, %e: tensor<2x1xi32>) {
  // expected-error @+1 {{requires quantize to be a power of two from 16 on, but found 24 (C10)}}
  %r:4 = pluck.moe_dispatch %x, %e num_experts(2) quantize(24)
      : tensor<2x40xf16>, tensor<2x1xi32> -> tensor<2x40xf8E4M3FN>, tensor<2x1xi32>, tensor<2xi32>, tensor<2x2xf32>
  return
}

// -----

func.func @f(%x: tensor<2x40xi8>, %e: tensor<2x1xi32>) {
  // expected-error @+1 {{to quantize, but found 'i8' (C10)}}
  %r:4 = pluck.moe_dispatch %x, %e num_experts(2) quantize(16)
      : tensor<2x40xi8>, tensor<2x1xi32> -> tensor<2x40xf8E4M3FN>, tensor<2x1xi32>, tensor<2xi32>, tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x40xf16>, %e: tensor<2x1xi32>) {
  // expected-error @+1 {{requires either scales or quantize, but found both (C10)}}
  %r:4 = pluck.moe_dispatch %x, %e num_experts(2) quantize(16) scales(%e : tensor<2x1xi32>)
      : tensor<2x40xf16>, tensor<2x1xi32> -> tensor<2x40xf8E4M3FN>, tensor<2x1xi32>, tensor<2xi32>, tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x40xf16>, %e: tensor<2x1xi32>) {
  // expected-error @+1 {{requires 4 results with quantize, but found 3 (C7)}}
  %r:3 = pluck.moe_dispatch %x, %e num_experts(2) quantize(16)
      : tensor<2x40xf16>, tensor<2x1xi32> -> tensor<2x40xf8E4M3FN>, tensor<2x1xi32>, tensor<2xi32>
  return
}

// -----

func.func @f(%x: tensor<2x40xf16>, %e: tensor<2x1xi32>) {
  // expected-error @+1 {{(C3)}}
  %r:4 = pluck.moe_dispatch %x, %e num_experts(2) quantize(16)
      : tensor<2x40xf16>, tensor<2x1xi32> -> tensor<2x40xf16>, tensor<2x1xi32>, tensor<2xi32>, tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x40xf16>, %e: tensor<2x1xi32>) {
  // expected-error @+1 {{but found 2 (C7)}}
  %r:4 = pluck.moe_dispatch %x, %e num_experts(2) quantize(16)
      : tensor<2x40xf16>, tensor<2x1xi32> -> tensor<2x40xf8E4M3FN>, tensor<2x1xi32>, tensor<2xi32>, tensor<2x2xf32>
  return
}

// -----

func.func @f(%x: tensor<2x40xf16>, %e: tensor<2x1xi32>) {
  // expected-error @+1 {{requires expert_map to have rank 1, but found 2 (C9)}}
  %r:3 = pluck.moe_dispatch %x, %e num_experts(2) expert_map(%e : tensor<2x1xi32>)
      : tensor<2x40xf16>, tensor<2x1xi32> -> tensor<2x40xf16>, tensor<2x1xi32>, tensor<2xi32>
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error @+1 {{requires logits to have rank 1 or more, but found 0 (C1)}}
  %r:2 = pluck.moe_gate %x k(1) : tensor<f32> -> tensor<f32>, tensor<i32>
  return
}
