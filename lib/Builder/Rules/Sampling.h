//===- Sampling.h - A row's clauses and weights ---------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A weight is an integer: the real one times a power of two, rounded. A sum of
// weights is then the same in any order, which makes a token independent of how
// its row is shared among threads.
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_BUILDER_RULES_SAMPLING_H
#define PLUCK_LIB_BUILDER_RULES_SAMPLING_H

#include "Builder/Builder.h"
#include "pluck/Dialect/Pluck/IR/SampleOps.h"

namespace mlir::pluck::kernels {

/// The numbers of one row of `pluck.sample`, with the faults' results. A
/// temperature of 0 is restated as a `minP` of 1 and a `uniform` of 0.
struct SampleRule {
  /// `read` gives the row's element of an operand, and `report` gets the
  /// arguments of `reportFault`, without the position. `size` is the row's, in
  /// 64 bits.
  SampleRule(SampleOp::Adaptor op, const Int &size,
             function_ref<Value(Value)> read,
             function_ref<void(const Pred &, int, const Int &)> report);

  /// The least logit that `minP` keeps, as an f64. `peak` is the largest logit.
  Float getLeastLogit(const Float &peak) const;
  /// How much of `total` the entries that `topP` keeps must weigh. At least 1.
  UInt getNucleusWeight(const UInt &total) const;
  /// The running sum that the token is the first to reach.
  UInt getDrawnWeight(const UInt &total) const;

  Float uniform, temperature, topP, minP;
  /// 0 keeps all.
  UInt topK;
};

/// The weight of x is 2 to the power of `min((x / 2 - halfPeak) * slope + bits,
/// bits)`. Halves cannot overflow, and where the peak is +inf, `min` drops a
/// NaN.
struct WeightScale {
  /// `peak` is an f32 or an f64.
  WeightScale(const SampleRule &rule, const Float &peak, const Int &size);

  Float halfPeak, slope;
  /// An f32.
  Float bits;
};

/// What a fault reports for a float.
Int toFaultValue(const Float &x);

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_BUILDER_RULES_SAMPLING_H
