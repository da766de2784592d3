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

// -----

func.func @f(%i: tensor<6xi32>, %v: tensor<5x4xf32>) {
  // expected-error @below {{requires dimension 0 of grad to be 6 (dimension 0 of ids), but found 5 (C1)}}
  %r = pluck.embedding_lookup_grad %v, %i rows(9)
      : tensor<5x4xf32>, tensor<6xi32> -> tensor<9x4xf32>
  return
}

// -----

func.func @f(%i: tensor<6xi32>, %v: tensor<6x4xf32>) {
  // expected-error @below {{requires padding_idx to be at least 0, but found -1 (C2)}}
  %r = pluck.embedding_lookup_grad %v, %i rows(9) padding_idx(-1)
      : tensor<6x4xf32>, tensor<6xi32> -> tensor<9x4xf32>
  return
}

// -----

func.func @f(%i: tensor<6xi32>, %v: tensor<6x4xf32>) {
  // expected-error @below {{requires rows to be at least 0, but found -9 (C2)}}
  %r = pluck.embedding_lookup_grad %v, %i rows(-9)
      : tensor<6x4xf32>, tensor<6xi32> -> tensor<9x4xf32>
  return
}

// -----

func.func @f(%i: tensor<6xi32>, %v: tensor<6x4xf32>) {
  // expected-error @below {{requires dimension 0 of d_table to be 8 (rows), but found 9 (C3)}}
  %r = pluck.embedding_lookup_grad %v, %i rows(8)
      : tensor<6x4xf32>, tensor<6xi32> -> tensor<9x4xf32>
  return
}

// -----

func.func @f(%i: tensor<6xi32>, %v: tensor<6x4xf32>) {
  // expected-error @below {{requires dimension 0 of d_rows to be 6 (the number of ids), but found 9 (C3)}}
  %r:3 = pluck.embedding_lookup_sparse_grad %v, %i rows(9)
      : tensor<6x4xf32>, tensor<6xi32> -> tensor<6xi32>, tensor<9x4xf32>, tensor<i64>
  return
}

// -----

func.func @f(%i: tensor<6xi32>, %v: tensor<6x4xf32>) {
  // expected-error @below {{requires rows to be at most 2147483647 (the limit of i32; use i64), but found 3000000000 (C3)}}
  %r:3 = pluck.embedding_lookup_sparse_grad %v, %i rows(3000000000)
      : tensor<6x4xf32>, tensor<6xi32> -> tensor<6xi32>, tensor<6x4xf32>, tensor<i64>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<6xi32>) {
  // expected-error @below {{requires dimension 0 of updated to be 9 (dimension 0 of table), but found 6 (C1)}}
  %r = pluck.embedding_renorm %t, %i max_norm(1)
      : tensor<9x4xf32>, tensor<6xi32> -> tensor<6x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<6xi32>) {
  // expected-error @below {{requires max_norm to be at least 0}}
  %r = pluck.embedding_renorm %t, %i max_norm(-1)
      : tensor<9x4xf32>, tensor<6xi32> -> tensor<9x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<6xi32>) {
  // expected-error @below {{requires norm_type to be positive}}
  %r = pluck.embedding_renorm %t, %i max_norm(1) norm_type(0)
      : tensor<9x4xf32>, tensor<6xi32> -> tensor<9x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<6xi32>, %g: tensor<2x4xf32>) {
  // expected-error @below {{requires dimension 0 of values to be 6 (dimension 0 of ids), but found 2 (C2)}}
  %r = pluck.embedding_update %t, %i, %g mode(add)
      : tensor<9x4xf32>, tensor<6xi32>, tensor<2x4xf32> -> tensor<9x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<6xi32>, %v: tensor<6x4xf32>) {
  // expected-error @below {{requires mode(add) with scale (C3)}}
  %r = pluck.embedding_update %t, %i, %v mode(set) scale(2)
      : tensor<9x4xf32>, tensor<6xi32>, tensor<6x4xf32> -> tensor<9x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xi8>, %i: tensor<6xi32>, %v: tensor<6x4xi8>) {
  // expected-error @below {{requires f16, bf16, f32 or f64 for mode(add), but found 'i8' (C3)}}
  %r = pluck.embedding_update %t, %i, %v mode(add)
      : tensor<9x4xi8>, tensor<6xi32>, tensor<6x4xi8> -> tensor<9x4xi8>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %s: tensor<9x3xf32>, %i: tensor<6xi32>, %g: tensor<6x4xf32>) {
  // expected-error @below {{requires dimension 1 of state to be 4 (dimension 1 of table), but found 3 (C3)}}
  %r:2 = pluck.embedding_adagrad %t, %s, %i, %g rate(0.1)
      : tensor<9x4xf32>, tensor<9x3xf32>, tensor<6xi32>, tensor<6x4xf32> -> tensor<9x4xf32>, tensor<9x3xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %s: tensor<f32>, %i: tensor<6xi32>, %g: tensor<6x4xf32>) {
  // expected-error @below {{requires state to have rank 1 or 2, but found 0 (C3)}}
  %r:2 = pluck.embedding_adagrad %t, %s, %i, %g rate(0.1)
      : tensor<9x4xf32>, tensor<f32>, tensor<6xi32>, tensor<6x4xf32> -> tensor<9x4xf32>, tensor<f32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %s: tensor<9xf32>, %i: tensor<6xi32>, %g: tensor<5x4xf32>) {
  // expected-error @below {{requires dimension 0 of grad to be 6 (dimension 0 of ids), but found 5 (C2)}}
  %r:2 = pluck.embedding_adagrad %t, %s, %i, %g rate(0.1)
      : tensor<9x4xf32>, tensor<9xf32>, tensor<6xi32>, tensor<5x4xf32> -> tensor<9x4xf32>, tensor<9xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %s: tensor<9xf32>, %i: tensor<6xi32>, %g: tensor<6x4xf32>) {
  // expected-error @below {{requires eps to be at least 0}}
  %r:2 = pluck.embedding_adagrad %t, %s, %i, %g rate(0.1) eps(-1.0)
      : tensor<9x4xf32>, tensor<9xf32>, tensor<6xi32>, tensor<6x4xf32> -> tensor<9x4xf32>, tensor<9xf32>
  return
}
