//===- OnlineSoftmax.cpp - A softmax over a stream ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// `OnlineSoftmax` keeps the largest score so far, the sum of the weights, and a
// weighted sum for each of the lane's columns, all in registers. New scores
// raise the peak, and the sums are rescaled to it. Weights are powers of 2,
// which the chip has an instruction for.
//
// `warpSoftmax` is the plain softmax of a row that a top-k has just written. A
// group of lanes strides over the row three times, for its peak, its sum and
// the quotients.
//
// Lanes meet only through shuffles. No shared memory.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Primitives/OnlineSoftmax.h"

#include "Builder/Rules/AttentionScores.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cfloat>
#include <numbers>

namespace mlir::pluck::kernels {

static Float callExp2(const Float &x, StringRef intrinsic) {
  Builder &b = x.builder();
  if (x.type().isF64())
    return b.apply<math::Exp2Op>(x);
  return {b, LLVM::CallIntrinsicOp::create(b, x.type(),
                                           b.getStringAttr(intrinsic), x.get())
                 .getResult(0)};
}

Float exp2(const Float &x) { return callExp2(x, "llvm.nvvm.ex2.approx"); }

Float exp2Flushed(const Float &x) {
  return callExp2(x, "llvm.nvvm.ex2.approx.ftz");
}

static Float larger(const Float &a, const Float &b) { return max(a, b); }

void warpSoftmax(Kernel &k, const Buffer &row, Type element, const Int &count,
                 const UInt &lanes) {
  Type type = getSumType(element);
  auto forEach = [&](function_ref<void(const Int &, const Float &)> body) {
    k.loop<Int>((k.lane() & (lanes - 1)).to<Int>(64), count, lanes.to<Int>(64),
                [&](const Int &i) {
                  body(i, floatFromBits(row[i], element).to(type));
                });
  };
  auto join = [&](Var<Float> &value,
                  function_ref<Float(const Float &, const Float &)> combine) {
    for (int mask = 1; mask < kWarpSize; mask *= 2)
      k.when(lanes > mask,
             [&] { value = combine(value, shuffleXor(value, mask)); });
  };
  k.syncWarp();
  Var<Float> peak = k.real(type, -INFINITY), total = peak.like(0);
  forEach([&](const Int &, const Float &x) { peak = maximum(peak, x); });
  join(peak, maximum);
  auto weigh = [&](const Float &x) {
    return exp2((x - peak) * k.real(type, std::numbers::log2e));
  };
  forEach([&](const Int &, const Float &x) { total += weigh(x); });
  join(total, std::plus<Float>());
  forEach([&](const Int &i, const Float &x) {
    row.store(i, bitsOf((weigh(x) / total).to(element)));
  });
}

// The peak starts finite, so that a score of -inf minus the peak is not NaN.
OnlineSoftmax::OnlineSoftmax(const Float &unit, int columns)
    : unit(unit), peak(unit.builder().real(
                      unit.type(), unit.type().isF64() ? -DBL_MAX : -FLT_MAX)),
      total(unit.like(0)), sums(columns, total) {}

void OnlineSoftmax::rescale(const Float &newPeak,
                            Float (*power)(const Float &)) {
  Float factor = power((peak - newPeak) * unit);
  peak = newPeak;
  total *= factor;
  for (Var<Float> &sum : sums)
    sum *= factor;
}

// After the first tiles, most leave the peak as it is.
void OnlineSoftmax::raisePeak(const Float &newPeak) {
  unit.builder().when(newPeak > peak, [&] { rescale(newPeak, exp2Flushed); });
  peak = newPeak;
}

SmallVector<Float> OnlineSoftmax::addScores(ArrayRef<Float> scores) {
  rescale(std::accumulate(scores.begin(), scores.end(), Float(peak), larger));
  SmallVector<Float> weights;
  for (const Float &score : scores) {
    weights.push_back(exp2((score - peak) * unit));
    total += weights.back();
  }
  return weights;
}

SmallVector<Float> OnlineSoftmax::addSpreadScores(ArrayRef<Float> scores,
                                                  int width) {
  Builder &b = unit.builder();
  raisePeak(warpReduce(
      std::accumulate(scores.begin(), scores.end(), Float(peak), larger), 1,
      width, larger));
  // One fma shifts and scales a score. The rounding of the peak's product then
  // stays in the exponent, so a huge peak is subtracted first.
  Var<Float> shift = b.apply<arith::NegFOp>(peak * unit);
  Registers<Float> shifted(scores.begin(), scores.end());
  b.when(b.apply<math::AbsFOp>(shift) > (1 << 20), [&] {
    shift = 0;
    for (Var<Float> &score : shifted)
      score -= peak;
  });
  SmallVector<Float> weights;
  for (const Float &score : shifted) {
    weights.push_back(exp2Flushed(fma(score, unit, shift)));
    total += weights.back();
  }
  return weights;
}

void OnlineSoftmax::follow(ArrayRef<Float> leader) {
  raisePeak(leader[0]);
  total = leader[1];
}

void OnlineSoftmax::joinLanes(int width) {
  total = warpReduce(total, 1, width, std::plus<Float>());
}

SmallVector<Float> OnlineSoftmax::getState() const {
  SmallVector<Float> state = {peak, total};
  state.append(sums.begin(), sums.end());
  return state;
}

OnlineSoftmax OnlineSoftmax::slice(size_t first, size_t count) const {
  OnlineSoftmax part(unit,
                     static_cast<int>(std::min(count, sums.size() - first)));
  part.peak = peak;
  part.total = total;
  for (auto [i, sum] : llvm::enumerate(part.sums))
    sum = sums[first + i];
  return part;
}

void OnlineSoftmax::merge(ArrayRef<Float> state) {
  rescale(max(peak, state[0]));
  Float factor = exp2((state[0] - peak) * unit);
  total = fma(factor, state[1], total);
  for (auto [sum, other] : llvm::zip_equal(sums, state.drop_front(kExtraState)))
    sum = fma(factor, other, sum);
}

SmallVector<Float>
OnlineSoftmax::getResult(const std::optional<Float> &sink) const {
  Float factor = select(total == 0, 0, 1 / total);
  if (sink)
    factor *= getKeysShare(getLogSum(), *sink);
  return llvm::map_to_vector(sums,
                             [&](const Float &sum) { return sum * factor; });
}

Float OnlineSoftmax::getLogSum() const {
  Builder &b = total.builder();
  return fma(peak, unit * b.real(peak.type(), std::numbers::ln2),
             b.apply<math::LogOp>(total));
}

} // namespace mlir::pluck::kernels
