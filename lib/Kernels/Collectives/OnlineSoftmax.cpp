//===- OnlineSoftmax.cpp - A weighted sum in one pass ---------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Kernels/Collectives/OnlineSoftmax.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <limits>
#include <numbers>

namespace mlir::pluck::kernels {

static Float exp2(const Float &x) {
  Builder &b = x.builder();
  if (x.type().isF64())
    return {b, math::Exp2Op::create(b, x.get())};
  return {b,
          LLVM::CallIntrinsicOp::create(
              b, x.type(), b.getStringAttr("llvm.nvvm.ex2.approx.ftz"), x.get())
              .getResult(0)};
}

// The peak starts finite, so that a score of -inf minus the peak is not NaN.
OnlineSoftmax::OnlineSoftmax(Builder &builder, Type type, int columns)
    : peak(builder.real(type, type.isF64()
                                  ? std::numeric_limits<double>::lowest()
                                  : std::numeric_limits<float>::lowest())),
      total(builder.real(type, 0)), sums(columns, total) {}

void OnlineSoftmax::rescale(const Float &newPeak) {
  Float factor = exp2(peak - newPeak);
  peak = newPeak;
  total *= factor;
  for (Var<Float> &sum : sums)
    sum *= factor;
}

SmallVector<Float> OnlineSoftmax::addScores(ArrayRef<Float> scores) {
  Float newPeak = peak;
  for (const Float &score : scores)
    newPeak = max(newPeak, score);
  rescale(newPeak);
  SmallVector<Float> weights;
  for (const Float &score : scores) {
    weights.push_back(exp2(score - peak));
    total += weights.back();
  }
  return weights;
}

void OnlineSoftmax::addRow(const Float &weight, ArrayRef<Float> row) {
  for (auto [sum, element] : llvm::zip_equal(sums, row))
    sum = fma(weight, element, sum);
}

void OnlineSoftmax::mergeGroups(int width) {
  if (width == kWarpSize)
    return;
  rescale(warpReduce(peak, width, kWarpSize,
                     [](const Float &a, const Float &b) { return max(a, b); }));
  total = warpReduce(total, width, kWarpSize, std::plus<Float>());
  for (Var<Float> &sum : sums)
    sum = warpReduce(sum, width, kWarpSize, std::plus<Float>());
}

SmallVector<Float> OnlineSoftmax::getResult() const {
  Float factor = select(total == 0, 0, 1 / total);
  return llvm::map_to_vector(sums,
                             [&](const Float &sum) { return sum * factor; });
}

Float OnlineSoftmax::getLogSum() const {
  Builder &b = total.builder();
  return fma(peak, b.real(peak.type(), std::numbers::ln2),
             Float(b, math::LogOp::create(b, total.get())));
}

} // namespace mlir::pluck::kernels
