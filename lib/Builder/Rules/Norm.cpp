//===- Norm.cpp - The p-norm of a row, and its limit ----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builder/Rules/Norm.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cfloat>
#include <cmath>

namespace mlir::pluck::kernels {

static Float getAbsolute(const Float &x) {
  return x.builder().apply<math::AbsFOp>(x);
}

static Float raiseTo(const Float &x, double power) {
  Builder &b = x.builder();
  return b.apply<math::PowFOp>(x, b.real(x.type(), power));
}

static Float getLeastNormal(const Float &like) {
  return like.builder().real(like.type(),
                             like.type().isF64() ? DBL_MIN : FLT_MIN);
}

/// The norm of a row, in the unit that it gives too.
static std::pair<Float, Float> measureRow(NormLimit::ReduceRow reduceRow,
                                          double p) {
  Float largest = reduceRow(getAbsolute, maximum);
  Builder &b = largest.builder();
  Float infinity = b.real(largest.type(), INFINITY);
  Float unit = select((largest > 0) & (largest < infinity), largest, 1);
  if (p != 1 && p != 2 && !std::isinf(p)) {
    Float sum = reduceRow(
        [&](const Float &x) { return raiseTo(getAbsolute(x) / unit, p); },
        std::plus<Float>());
    return {raiseTo(sum, 1 / p), unit};
  }
  // A power of two rounds nothing, so [3, 4] has a norm of exactly 5.
  unit = max(floatFromBits(bitsOf(unit) & bitsOf(infinity), unit.type()),
             getLeastNormal(unit));
  Float inverse = 1 / unit;
  if (std::isinf(p))
    return {largest * inverse, unit};
  Float sum = reduceRow(
      [&](const Float &x) {
        Float size = getAbsolute(x) * inverse;
        return p == 2 ? size * size : size;
      },
      std::plus<Float>());
  return {p == 2 ? b.apply<math::SqrtOp>(sum) : sum, unit};
}

void NormLimit::apply(ReduceRow reduceRow,
                      function_ref<void(Map)> rewriteRow) const {
  auto [norm, unit] = measureRow(reduceRow, p);
  Builder &b = norm.builder();
  Float limit = b.real(norm.type(), maxNorm);
  b.when(norm > limit / unit, [&] {
    Float newUnit = limit / (norm + b.real(norm.type(), 1e-7) / unit);
    // A factor that would lose its bits to underflow is applied in two steps.
    Float factor = newUnit / unit;
    Pred isSplit = (factor < getLeastNormal(factor)) & (unit > 1);
    Float first = select(isSplit, 1 / unit, factor);
    Float second = select(isSplit, newUnit, 1);
    rewriteRow([&](const Float &x) { return x * first * second; });
  });
}

} // namespace mlir::pluck::kernels
