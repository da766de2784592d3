// RUN: pluck-opt %s --split-input-file --verify-diagnostics

func.func @f(%t: tensor<9x4xf32>, %i: tensor<6xi32>, %o: tensor<0xi64>) {
  // expected-error @below {{requires dimension 0 of offsets to be at least 1, but found 0 (C1)}}
  %r = pluck.embedding_bag %t, %i, %o mode(sum)
      : tensor<9x4xf32>, tensor<6xi32>, tensor<0xi64> -> tensor<2x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<6xi32>, %o: tensor<3xi64>, %w: tensor<6xf32>) {
  // expected-error @below {{requires mode(sum) with weights, but found mode(mean) (C2)}}
  %r = pluck.embedding_bag %t, %i, %o mode(mean) weights(%w : tensor<6xf32>)
      : tensor<9x4xf32>, tensor<6xi32>, tensor<3xi64> -> tensor<2x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<6xi32>, %o: tensor<3xi64>) {
  // expected-error @below {{requires mode(sum) with offset, but found mode(max) (C2)}}
  %r = pluck.embedding_bag %t, %i, %o mode(max) offset(0)
      : tensor<9x4xf32>, tensor<6xi32>, tensor<3xi64> -> tensor<2x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<6xi32>, %o: tensor<3xi64>, %w: tensor<6xf16>) {
  // expected-error @below {{requires weights to hold 'f32', but found 'f16' (C2)}}
  %r = pluck.embedding_bag %t, %i, %o mode(sum) weights(%w : tensor<6xf16>)
      : tensor<9x4xf32>, tensor<6xi32>, tensor<3xi64> -> tensor<2x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<6xi32>, %o: tensor<3xi64>) {
  // expected-error @below {{requires padding_idx to be at least 0, but found -2 (C3)}}
  %r = pluck.embedding_bag %t, %i, %o mode(sum) padding_idx(-2)
      : tensor<9x4xf32>, tensor<6xi32>, tensor<3xi64> -> tensor<2x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<6xi32>, %o: tensor<3xi64>) {
  // expected-error @below {{requires dimension 0 of bags to be 2 (one less than dimension 0 of offsets), but found 3 (C4)}}
  %r = pluck.embedding_bag %t, %i, %o mode(sum)
      : tensor<9x4xf32>, tensor<6xi32>, tensor<3xi64> -> tensor<3x4xf32>
  return
}

// -----

func.func @f(%i: tensor<6xi32>, %o: tensor<3xi64>, %g: tensor<3x4xf32>) {
  // expected-error @below {{requires dimension 0 of offsets to be 4 (one more than dimension 0 of grad), but found 3 (C1)}}
  %r = pluck.embedding_bag_grad %g, %i, %o rows(9) mode(sum)
      : tensor<3x4xf32>, tensor<6xi32>, tensor<3xi64> -> tensor<9x4xf32>
  return
}

// -----

func.func @f(%i: tensor<6xi32>, %o: tensor<3xi64>, %g: tensor<2x4xf32>) {
  // expected-error @below {{requires table with mode(max), and with no other mode (C5)}}
  %r = pluck.embedding_bag_grad %g, %i, %o rows(9) mode(max)
      : tensor<2x4xf32>, tensor<6xi32>, tensor<3xi64> -> tensor<9x4xf32>
  return
}

// -----

func.func @f(%i: tensor<6xi32>, %o: tensor<3xi64>, %g: tensor<2x4xf32>, %v: tensor<6x4xf32>) {
  // expected-error @below {{requires dimension 0 of table to be 9 (rows), but found 6 (C5)}}
  %r = pluck.embedding_bag_grad %g, %i, %o rows(9) mode(max) table(%v : tensor<6x4xf32>)
      : tensor<2x4xf32>, tensor<6xi32>, tensor<3xi64> -> tensor<9x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x5xf32>, %i: tensor<6xi32>, %o: tensor<3xi64>, %g: tensor<2x4xf32>) {
  // expected-error @below {{requires dimension 1 of table to be 4 (dimension 1 of grad), but found 5 (C2)}}
  %r = pluck.embedding_bag_weights_grad %g, %t, %i, %o
      : tensor<2x4xf32>, tensor<9x5xf32>, tensor<6xi32>, tensor<3xi64> -> tensor<6xf32>
  return
}
