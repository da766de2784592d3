// RUN: pluck-opt %s --split-input-file --verify-diagnostics

func.func @f(%q: tensor<2x4x5x8xf16>, %k: tensor<2x2x6x8xf16>, %v: tensor<2x2x6x3xf32>, %o: tensor<2x4x6xi32>, %c: tensor<2x4x?xi32>, %m: tensor<1xi1>) {
  // expected-error @below {{requires v to hold 'f16', but found 'f32' (C1)}}
  %r:2 = pluck.sparse_attention %q, %k, %v, %o, %c
      : tensor<2x4x5x8xf16>, tensor<2x2x6x8xf16>, tensor<2x2x6x3xf32>, tensor<2x4x6xi32>, tensor<2x4x?xi32>
      -> tensor<2x4x5x3xf16>, tensor<2x4x5xf32>
  return
}

// -----

func.func @f(%q: tensor<4x5x8xf16>, %k: tensor<2x2x6x8xf16>, %v: tensor<2x2x6x3xf16>, %o: tensor<2x4x6xi32>, %c: tensor<2x4x?xi32>, %m: tensor<1xi1>) {
  // expected-error @below {{requires q to have rank 4, but found 3 (C1)}}
  %r:2 = pluck.sparse_attention %q, %k, %v, %o, %c
      : tensor<4x5x8xf16>, tensor<2x2x6x8xf16>, tensor<2x2x6x3xf16>, tensor<2x4x6xi32>, tensor<2x4x?xi32>
      -> tensor<2x4x5x3xf16>, tensor<2x4x5xf32>
  return
}

// -----

func.func @f(%q: tensor<2x4x5x8xf16>, %k: tensor<2x2x6x8xf16>, %v: tensor<2x2x7x3xf16>, %o: tensor<2x4x6xi32>, %c: tensor<2x4x?xi32>, %m: tensor<1xi1>) {
  // expected-error @below {{requires dimension 2 of v to be 6 (dimension 2 of k), but found 7 (C2)}}
  %r:2 = pluck.sparse_attention %q, %k, %v, %o, %c
      : tensor<2x4x5x8xf16>, tensor<2x2x6x8xf16>, tensor<2x2x7x3xf16>, tensor<2x4x6xi32>, tensor<2x4x?xi32>
      -> tensor<2x4x5x3xf16>, tensor<2x4x5xf32>
  return
}

// -----

func.func @f(%q: tensor<2x4x5x8xf16>, %k: tensor<2x3x6x8xf16>, %v: tensor<2x3x6x3xf16>, %o: tensor<2x4x6xi32>, %c: tensor<2x4x?xi32>, %m: tensor<1xi1>) {
  // expected-error @below {{requires dimension 1 of k to divide 4 (dimension 1 of q), but found 3 (C3)}}
  %r:2 = pluck.sparse_attention %q, %k, %v, %o, %c
      : tensor<2x4x5x8xf16>, tensor<2x3x6x8xf16>, tensor<2x3x6x3xf16>, tensor<2x4x6xi32>, tensor<2x4x?xi32>
      -> tensor<2x4x5x3xf16>, tensor<2x4x5xf32>
  return
}

// -----

func.func @f(%q: tensor<2x4x5x8xf16>, %k: tensor<2x2x6x8xf16>, %v: tensor<2x2x6x0xf16>, %o: tensor<2x4x6xi32>, %c: tensor<2x4x?xi32>, %m: tensor<1xi1>) {
  // expected-error @below {{requires dimension 3 of v to be at least 1, but found 0 (C4)}}
  %r:2 = pluck.sparse_attention %q, %k, %v, %o, %c
      : tensor<2x4x5x8xf16>, tensor<2x2x6x8xf16>, tensor<2x2x6x0xf16>, tensor<2x4x6xi32>, tensor<2x4x?xi32>
      -> tensor<2x4x5x3xf16>, tensor<2x4x5xf32>
  return
}

// -----

func.func @f(%q: tensor<2x4x5x8xf16>, %k: tensor<2x2x6x8xf16>, %v: tensor<2x2x6x1025xf16>, %o: tensor<2x4x6xi32>, %c: tensor<2x4x?xi32>, %m: tensor<1xi1>) {
  // expected-error @below {{to be at most 1024, but found 1025 (C4)}}
  %r:2 = pluck.sparse_attention %q, %k, %v, %o, %c
      : tensor<2x4x5x8xf16>, tensor<2x2x6x8xf16>, tensor<2x2x6x1025xf16>, tensor<2x4x6xi32>, tensor<2x4x?xi32>
      -> tensor<2x4x5x3xf16>, tensor<2x4x5xf32>
  return
}

// -----

func.func @f(%q: tensor<2x4x5x8xf16>, %k: tensor<2x2x6x8xf16>, %v: tensor<2x2x6x3xf16>, %o: tensor<2x4x5xi32>, %c: tensor<2x4x?xi32>, %m: tensor<1xi1>) {
  // expected-error @below {{to be 6 (one more than dimension 2 of q), but found 5 (C5)}}
  %r:2 = pluck.sparse_attention %q, %k, %v, %o, %c
      : tensor<2x4x5x8xf16>, tensor<2x2x6x8xf16>, tensor<2x2x6x3xf16>, tensor<2x4x5xi32>, tensor<2x4x?xi32>
      -> tensor<2x4x5x3xf16>, tensor<2x4x5xf32>
  return
}

// -----

func.func @f(%q: tensor<2x4x5x8xf16>, %k: tensor<2x2x6x8xf16>, %v: tensor<2x2x6x3xf16>, %o: tensor<1x4x6xi32>, %c: tensor<2x4x?xi32>, %m: tensor<1xi1>) {
  // expected-error @below {{requires dimension 0 of offsets to be 2 (dimension 0 of q), but found 1 (C5)}}
  %r:2 = pluck.sparse_attention %q, %k, %v, %o, %c
      : tensor<2x4x5x8xf16>, tensor<2x2x6x8xf16>, tensor<2x2x6x3xf16>, tensor<1x4x6xi32>, tensor<2x4x?xi32>
      -> tensor<2x4x5x3xf16>, tensor<2x4x5xf32>
  return
}

// -----

func.func @f(%q: tensor<2x4x5x8xf16>, %k: tensor<2x2x6x8xf16>, %v: tensor<2x2x6x3xf16>, %o: tensor<2x4x6xi32>, %c: tensor<2x4x?xi32>, %m: tensor<2x5xi1>) {
  // expected-error @below {{requires dimension 1 of key_padding_mask to be 6 (dimension 2 of k), but found 5 (C6)}}
  %r:2 = pluck.sparse_attention %q, %k, %v, %o, %c key_padding_mask(%m : tensor<2x5xi1>)
      : tensor<2x4x5x8xf16>, tensor<2x2x6x8xf16>, tensor<2x2x6x3xf16>, tensor<2x4x6xi32>, tensor<2x4x?xi32>
      -> tensor<2x4x5x3xf16>, tensor<2x4x5xf32>
  return
}

// -----

func.func @f(%q: tensor<2x4x5x8xf16>, %k: tensor<2x2x6x8xf16>, %v: tensor<2x2x6x3xf16>, %o: tensor<2x4x6xi32>, %c: tensor<2x4x?xi32>, %m: tensor<6x6xf32>) {
  // expected-error @below {{requires dimension 0 of attn_mask to be 5 (dimension 2 of q), but found 6 (C7)}}
  %r:2 = pluck.sparse_attention %q, %k, %v, %o, %c attn_mask(%m : tensor<6x6xf32>)
      : tensor<2x4x5x8xf16>, tensor<2x2x6x8xf16>, tensor<2x2x6x3xf16>, tensor<2x4x6xi32>, tensor<2x4x?xi32>
      -> tensor<2x4x5x3xf16>, tensor<2x4x5xf32>
  return
}

// -----

func.func @f(%q: tensor<2x4x5x8xf16>, %k: tensor<2x2x6x8xf16>, %v: tensor<2x2x6x3xf16>, %o: tensor<2x4x6xi32>, %c: tensor<2x4x?xi32>, %m: tensor<1xi1>) {
  // expected-error @below {{requires dimension 3 of out to be 3 (dimension 3 of v), but found 8 (C8)}}
  %r:2 = pluck.sparse_attention %q, %k, %v, %o, %c
      : tensor<2x4x5x8xf16>, tensor<2x2x6x8xf16>, tensor<2x2x6x3xf16>, tensor<2x4x6xi32>, tensor<2x4x?xi32>
      -> tensor<2x4x5x8xf16>, tensor<2x4x5xf32>
  return
}

// -----

func.func @f(%q: tensor<2x4x5x8xf16>, %k: tensor<2x2x6x8xf16>, %v: tensor<2x2x6x3xf16>, %o: tensor<2x4x6xi32>, %c: tensor<2x4x?xi32>, %m: tensor<1xi1>) {
  // expected-error @below {{requires lse to hold 'f32', but found 'f16' (C9)}}
  %r:2 = pluck.sparse_attention %q, %k, %v, %o, %c
      : tensor<2x4x5x8xf16>, tensor<2x2x6x8xf16>, tensor<2x2x6x3xf16>, tensor<2x4x6xi32>, tensor<2x4x?xi32>
      -> tensor<2x4x5x3xf16>, tensor<2x4x5xf16>
  return
}

// -----

func.func @f(%q: tensor<1x2x20x8xf16>, %o: tensor<1x1x3xi32>, %c: tensor<1x1x?xi32>) {
  // expected-error @below {{requires block to be 16, 32, 64 or 128, but found 1 (C10)}}
  %r = pluck.sparse_attention %q, %q, %q, %o, %c block(1)
      : tensor<1x2x20x8xf16>, tensor<1x2x20x8xf16>, tensor<1x2x20x8xf16>, tensor<1x1x3xi32>, tensor<1x1x?xi32> -> tensor<1x2x20x8xf16>
  return
}

// -----

func.func @f(%q: tensor<1x2x20x8xf16>, %o: tensor<1x1x3xi32>, %c: tensor<1x1x?xi32>) {
  // expected-error @below {{requires dimension 2 of offsets to be 2 (one more than the blocks in dimension 2 of q), but found 3 (C5)}}
  %r = pluck.sparse_attention %q, %q, %q, %o, %c block(32)
      : tensor<1x2x20x8xf16>, tensor<1x2x20x8xf16>, tensor<1x2x20x8xf16>, tensor<1x1x3xi32>, tensor<1x1x?xi32> -> tensor<1x2x20x8xf16>
  return
}

// -----

func.func @f(%q: tensor<1x2x20x8xf16>, %o: tensor<1x1x3xi32>, %c: tensor<1x1x?xi32>, %l: tensor<1x2x20xf32>, %x: tensor<1x2x20x4xf16>) {
  // expected-error @below {{requires dimension 3 of d_out to be 8 (dimension 3 of v), but found 4 (C11)}}
  %r:3 = pluck.sparse_attention_grad %q, %q, %q, %o, %c, %q, %l, %x block(16)
      : tensor<1x2x20x8xf16>, tensor<1x2x20x8xf16>, tensor<1x2x20x8xf16>, tensor<1x1x3xi32>, tensor<1x1x?xi32>, tensor<1x2x20x8xf16>, tensor<1x2x20xf32>, tensor<1x2x20x4xf16> -> tensor<1x2x20x8xf16>, tensor<1x2x20x8xf16>, tensor<1x2x20x8xf16>
  return
}

// -----

func.func @f(%q: tensor<1x2x20x8xf16>, %o: tensor<1x1x3xi32>, %c: tensor<1x1x?xi32>, %l: tensor<1x2x20xf32>) {
  // expected-error @below {{requires dimension 3 of dk to be 8 (dimension 3 of k), but found 4 (C12)}}
  %r:3 = pluck.sparse_attention_grad %q, %q, %q, %o, %c, %q, %l, %q block(16)
      : tensor<1x2x20x8xf16>, tensor<1x2x20x8xf16>, tensor<1x2x20x8xf16>, tensor<1x1x3xi32>, tensor<1x1x?xi32>, tensor<1x2x20x8xf16>, tensor<1x2x20xf32>, tensor<1x2x20x8xf16> -> tensor<1x2x20x8xf16>, tensor<1x2x20x4xf16>, tensor<1x2x20x8xf16>
  return
}

// -----

!h = tensor<1x2x20x8xf16>
func.func @f(%q: !h, %o: tensor<1x1x3xi32>, %c: tensor<1x1x?xi32>, %l: tensor<1x2x20xf32>, %g: tensor<1x2x19xf32>) {
  // expected-error @below {{requires dimension 2 of lse_grad to be 20 (dimension 2 of q), but found 19 (C13)}}
  %r:3 = pluck.sparse_attention_grad %q, %q, %q, %o, %c, %q, %l, %q block(16) lse_grad(%g : tensor<1x2x19xf32>)
      : !h, !h, !h, tensor<1x1x3xi32>, tensor<1x1x?xi32>, !h, tensor<1x2x20xf32>, !h -> !h, !h, !h
  return
}

// -----

!h = tensor<1x2x20x8xf16>
func.func @f(%q: !h, %o: tensor<1x1x3xi32>, %c: tensor<1x1x?xi32>, %l: tensor<1x2x20xf32>, %g: tensor<1x2x20xf16>) {
  // expected-error @below {{(C13)}}
  %r:3 = pluck.sparse_attention_grad %q, %q, %q, %o, %c, %q, %l, %q block(16) lse_grad(%g : tensor<1x2x20xf16>)
      : !h, !h, !h, tensor<1x1x3xi32>, tensor<1x1x?xi32>, !h, tensor<1x2x20xf32>, !h -> !h, !h, !h
  return
}

// -----

!h = tensor<1x2x2x8xf16>
func.func @f(%q: !h, %o: tensor<1x1x3xi32>, %c: tensor<1x1x?xi32>) {
  // expected-error @below {{(C14)}}
  %r = pluck.sparse_attention %q, %q, %q, %o, %c softcap(-1.0) : !h, !h, !h, tensor<1x1x3xi32>, tensor<1x1x?xi32> -> !h
  return
}

// -----

!h = tensor<1x2x2x8xf16>
func.func @f(%q: !h, %o: tensor<1x1x3xi32>, %c: tensor<1x1x?xi32>, %s: tensor<1xf32>) {
  // expected-error @below {{requires dimension 0 of sinks to be 2 (dimension 1 of q), but found 1 (C15)}}
  %r = pluck.sparse_attention %q, %q, %q, %o, %c sinks(%s : tensor<1xf32>) : !h, !h, !h, tensor<1x1x3xi32>, tensor<1x1x?xi32> -> !h
  return
}
