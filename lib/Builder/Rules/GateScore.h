//===- GateScore.h - The range of the gate's scores -----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A logit of -95 has a subnormal score in f32. Its plain formula overflows on
// the way there, the chip's fast instructions flush it, and too few of its bits
// are left to divide by. So scores are kept *lifted*, which is multiplied by
// 2^48, and are computed from the square root of their exponential, which stays
// in range. The kernel and the linalg lowering both do so.
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_BUILDER_RULES_GATESCORE_H
#define PLUCK_LIB_BUILDER_RULES_GATESCORE_H

#include "Builder/Builder.h"

namespace mlir::pluck::kernels {

inline constexpr double kScoreLift = 0x1p48;

/// A lifted score as it is in f32.
inline Float lowerScore(const Float &lifted) {
  return lifted * lifted.builder().real(lifted.type(), 1 / kScoreLift);
}

/// A lifted score over the lifted sum of scores, or 0 if that sum rounds to 0
/// in f32.
inline Float divideScores(const Float &lifted, const Float &total) {
  Float halfOfLeast = total.builder().real(total.type(), 0x1p-150 * kScoreLift);
  return select(total <= halfOfLeast, 0, lifted / total);
}

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_BUILDER_RULES_GATESCORE_H
