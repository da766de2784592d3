// RUN: pluck-opt %s --split-input-file --verify-diagnostics


func.func @f(%q: tensor<2x8x1x16xf16>, %k: tensor<1x2x9x16xf16>, %v: tensor<1x2x9x16xf32>, %i: tensor<2x1x1x5xi32>, %s: tensor<8xf32>) {
  // expected-error @below {{requires v to hold 'f16', but found 'f32' (C1)}}
  %r = pluck.selected_attention %q, %k, %v, %i sinks(%s : tensor<8xf32>)
      : tensor<2x8x1x16xf16>, tensor<1x2x9x16xf16>, tensor<1x2x9x16xf32>, tensor<2x1x1x5xi32> -> tensor<2x8x1x16xf16>
  return
}

// -----

func.func @f(%q: tensor<2x8x1x16xf16>, %k: tensor<1x2x9x16xf16>, %v: tensor<2x2x9x16xf16>, %i: tensor<2x1x1x5xi32>, %s: tensor<8xf32>) {
  // expected-error @below {{requires dimension 0 of k to be 2 (dimension 0 of q), but found 1 (C2)}}
  %r = pluck.selected_attention %q, %k, %v, %i sinks(%s : tensor<8xf32>)
      : tensor<2x8x1x16xf16>, tensor<1x2x9x16xf16>, tensor<2x2x9x16xf16>, tensor<2x1x1x5xi32> -> tensor<2x8x1x16xf16>
  return
}

// -----

func.func @f(%q: tensor<2x8x1x16xf16>, %k: tensor<1x3x9x16xf16>, %v: tensor<1x3x9x16xf16>, %i: tensor<2x1x1x5xi32>, %s: tensor<8xf32>) {
  // expected-error @below {{requires dimension 1 of k to divide 8 (dimension 1 of q), but found 3 (C3)}}
  %r = pluck.selected_attention %q, %k, %v, %i sinks(%s : tensor<8xf32>)
      : tensor<2x8x1x16xf16>, tensor<1x3x9x16xf16>, tensor<1x3x9x16xf16>, tensor<2x1x1x5xi32> -> tensor<2x8x1x16xf16>
  return
}

// -----

func.func @f(%q: tensor<2x8x1x16xf16>, %k: tensor<1x2x9x16xf16>, %v: tensor<1x2x9x1032xf16>, %i: tensor<2x1x1x5xi32>, %s: tensor<8xf32>) {
  // expected-error @below {{to be at most 1024, but found 1032 (C4)}}
  %r = pluck.selected_attention %q, %k, %v, %i sinks(%s : tensor<8xf32>)
      : tensor<2x8x1x16xf16>, tensor<1x2x9x16xf16>, tensor<1x2x9x1032xf16>, tensor<2x1x1x5xi32> -> tensor<2x8x1x16xf16>
  return
}

// -----

func.func @f(%q: tensor<2x8x1x16xf16>, %k: tensor<1x2x9x16xf16>, %v: tensor<1x2x9x16xf16>, %i: tensor<2x1x5xi32>, %s: tensor<8xf32>) {
  // expected-error @below {{requires indices to have rank 4, but found 3 (C5)}}
  %r = pluck.selected_attention %q, %k, %v, %i sinks(%s : tensor<8xf32>)
      : tensor<2x8x1x16xf16>, tensor<1x2x9x16xf16>, tensor<1x2x9x16xf16>, tensor<2x1x5xi32> -> tensor<2x8x1x16xf16>
  return
}

// -----

func.func @f(%q: tensor<2x8x1x16xf16>, %k: tensor<1x2x9x16xf16>, %v: tensor<1x2x9x16xf16>, %i: tensor<2x4x1x5xi32>, %s: tensor<8xf32>) {
  // expected-error @below {{but found 4 (C5); it may also be dimension 1 of k or 1}}
  %r = pluck.selected_attention %q, %k, %v, %i sinks(%s : tensor<8xf32>)
      : tensor<2x8x1x16xf16>, tensor<1x2x9x16xf16>, tensor<1x2x9x16xf16>, tensor<2x4x1x5xi32> -> tensor<2x8x1x16xf16>
  return
}

// -----

func.func @f(%q: tensor<2x8x1x16xf16>, %k: tensor<1x2x9x16xf16>, %v: tensor<1x2x9x16xf16>, %i: tensor<1x1x1x5xi32>, %s: tensor<8xf32>) {
  // expected-error @below {{requires dimension 0 of indices to be 2 (dimension 0 of q), but found 1 (C5)}}
  %r = pluck.selected_attention %q, %k, %v, %i sinks(%s : tensor<8xf32>)
      : tensor<2x8x1x16xf16>, tensor<1x2x9x16xf16>, tensor<1x2x9x16xf16>, tensor<1x1x1x5xi32> -> tensor<2x8x1x16xf16>
  return
}

// -----

func.func @f(%q: tensor<2x8x1x16xf16>, %k: tensor<1x2x9x16xf16>, %v: tensor<1x2x9x16xf16>, %i: tensor<2x1x1x5xi32>, %s: tensor<8xf32>) {
  // expected-error @below {{requires softcap to be from 1e-30 to 1e30}}
  %r = pluck.selected_attention %q, %k, %v, %i softcap(0.0) sinks(%s : tensor<8xf32>)
      : tensor<2x8x1x16xf16>, tensor<1x2x9x16xf16>, tensor<1x2x9x16xf16>, tensor<2x1x1x5xi32> -> tensor<2x8x1x16xf16>
  return
}

// -----

func.func @f(%q: tensor<2x8x1x16xf16>, %k: tensor<1x2x9x16xf16>, %v: tensor<1x2x9x16xf16>, %i: tensor<2x1x1x5xi32>, %s: tensor<2xf32>) {
  // expected-error @below {{requires dimension 0 of sinks to be 8 (dimension 1 of q), but found 2 (C7)}}
  %r = pluck.selected_attention %q, %k, %v, %i sinks(%s : tensor<2xf32>)
      : tensor<2x8x1x16xf16>, tensor<1x2x9x16xf16>, tensor<1x2x9x16xf16>, tensor<2x1x1x5xi32> -> tensor<2x8x1x16xf16>
  return
}

// -----

func.func @f(%q: tensor<2x8x1x16xf16>, %k: tensor<1x2x9x16xf16>, %v: tensor<1x2x9x16xf16>, %i: tensor<2x1x1x5xi32>, %s: tensor<8xf32>) {
  // expected-error @below {{(C8)}}
  %r = pluck.selected_attention %q, %k, %v, %i sinks(%s : tensor<8xf32>)
      : tensor<2x8x1x16xf16>, tensor<1x2x9x16xf16>, tensor<1x2x9x16xf16>, tensor<2x1x1x5xi32> -> tensor<2x8x1x8xf16>
  return
}

// -----

func.func @f(%q: tensor<2x8x1x16xf16>, %k: tensor<1x2x9x16xf16>, %v: tensor<1x2x9x16xf16>, %i: tensor<2x1x1x5xi32>, %s: tensor<8xf32>) {
  // expected-error @below {{(C9)}}
  %r:2 = pluck.selected_attention %q, %k, %v, %i sinks(%s : tensor<8xf32>)
      : tensor<2x8x1x16xf16>, tensor<1x2x9x16xf16>, tensor<1x2x9x16xf16>, tensor<2x1x1x5xi32> -> tensor<2x8x1x16xf16>, tensor<2x8x1xf16>
  return
}
