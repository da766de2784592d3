//===- Attention.cpp - Attention as loops ---------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each row keeps its largest score, its sum of weights and its weighted sum of
// values. Heads that share a list and its keys go through them together, in a
// *bundle*.
//
//===----------------------------------------------------------------------===//

#include "Conversion/PluckToLinalg/AttentionPattern.h"
#include "Conversion/PluckToLinalg/Lowerings.h"
#include <cfloat>

namespace mlir::pluck {

static constexpr int kBundle = 4;
static_assert(SparseAttentionOp::kMaxHeadSize <= kLocalElements);

namespace {
/// The online softmax of one row.
struct RowSoftmax {
  // The peak starts finite, so that the first factor is 0 and not NaN.
  RowSoftmax(AttentionPattern &pattern, const HeadRow &row)
      : b(pattern.b), row(row), width(pattern.valueWidth),
        peak(b.real(pattern.sumType,
                    pattern.sumType.isF64() ? -DBL_MAX : -FLT_MAX)),
        total(peak.like(0)),
        query(b.scratch(pattern.sumType, b.i64(kLocalElements))),
        sums(b.scratch(pattern.sumType, b.i64(kLocalElements))) {
    b.loop<Int>(0, pattern.q[3], 1, [&](const Int &i) {
      b.write(query, i, pattern.read(pattern.op.q, row, i).get());
    });
    b.loop<Int>(0, width, 1,
                [&](const Int &i) { b.write(sums, i, total.get()); });
  }

  /// Takes in `scores`, and appends the weight of each.
  void add(ArrayRef<kernels::CappedScore> scores,
           SmallVectorImpl<Float> &weights) {
    Float oldPeak = peak;
    for (const kernels::CappedScore &each : scores)
      peak = select(each.score > peak, each.score, peak);
    b.when(peak > oldPeak, [&] {
      Float factor = b.apply<math::ExpOp>(oldPeak - peak);
      total *= factor;
      b.loop<Int>(0, width, 1, [&](const Int &i) {
        b.write(sums, i, (b.readFloat(sums.get(), i) * factor).get());
      });
    });
    for (const kernels::CappedScore &each : scores)
      total += weights.emplace_back(b.apply<math::ExpOp>(each.score - peak));
  }

  TensorBuilder &b;
  HeadRow row;
  Int width;
  Var<Float> peak, total;
  /// Both in the type of sums.
  Var<Tensor> query, sums;
};
} // namespace

/// `outputs` get the results of `rows` end to end and, if they are wanted,
/// their log-sum-exps.
static void attend(AttentionPattern &pattern, ArrayRef<HeadRow> rows,
                   kernels::Registers<Tensor> &outputs) {
  TensorBuilder &b = pattern.b;
  std::deque<RowSoftmax> softmaxes;
  for (const HeadRow &row : rows)
    softmaxes.emplace_back(pattern, row);

  pattern.forEachKeys(
      rows.front(), rows.size(),
      [&](size_t head, const Int &i) {
        return b.readFloat(softmaxes[head].query.get(), i);
      },
      [&](ArrayRef<HeadRow> keys, ArrayRef<kernels::CappedScore> scores) {
        SmallVector<Float> weights;
        for (RowSoftmax &softmax : softmaxes)
          softmax.add(scores.slice(weights.size(), keys.size()), weights);
        b.loop<Int>(0, pattern.valueWidth, 1, [&](const Int &i) {
          SmallVector<Float> values;
          for (const HeadRow &key : keys)
            values.push_back(pattern.read(pattern.op.v, key, i));
          const Float *weight = weights.begin();
          for (RowSoftmax &softmax : softmaxes) {
            Float sum = b.readFloat(softmax.sums.get(), i);
            for (const Float &value : values)
              sum = addProduct(sum, *weight++, value);
            b.write(softmax.sums, i, sum.get());
          }
        });
      });

  Int head = b.i64(0);
  for (RowSoftmax &softmax : softmaxes) {
    Float lse = softmax.peak + b.apply<math::LogOp>(softmax.total);
    Float share = lse.like(1);
    if (Value sinks = pattern.op.sinks)
      share = kernels::getKeysShare(lse, b.readFloat(sinks, softmax.row[1]));
    b.loop<Int>(0, pattern.valueWidth, 1, [&](const Int &i) {
      Float mean = b.readFloat(softmax.sums.get(), i) /
                   select(softmax.total == 0, 1, softmax.total);
      b.write(outputs[0], head * pattern.valueWidth + i,
              (mean * share).to(pattern.element).get());
    });
    if (outputs.size() > 1)
      b.write(outputs[1], head, lse.get());
    head += 1;
  }
}

template <>
SmallVector<Tensor> lowerToLinalg(TensorBuilder &b, SparseAttentionOp op) {
  AttentionPattern pattern(b, AttentionOperands::of(op));
  ArrayRef<Int> q = pattern.q;
  SmallVector<Tensor> results = {b.emptyResult(0)};
  if (op.getLse())
    results.push_back(b.scratch(pattern.sumType, {q[0], q[1], q[2], b.i64(1)}));
  results = b.forEachRow(
      results, 3, [&](ArrayRef<Int> row, kernels::Registers<Tensor> &outputs) {
        attend(pattern, HeadRow{row[0], row[1], row[2]}, outputs);
      });
  if (op.getLse())
    results[1] = b.generate(b.emptyResult(1), [&](ArrayRef<Int> at, Value) {
      return b.read(results[1].get(), {at[0], at[1], at[2], b.i64(0)});
    });
  return results;
}

template <>
SmallVector<Tensor> lowerToLinalg(TensorBuilder &b, SelectedAttentionOp op) {
  AttentionPattern pattern(b, AttentionOperands::of(op));
  ArrayRef<Int> q = pattern.q;
  // A group of heads shares a list and a key head. Its last bundle is filled up
  // with its last head.
  Int inGroup = max(min(pattern.sharing, pattern.headsInPattern), 1);
  Int bundle = select(2 * inGroup > kBundle, b.i64(kBundle), 1);
  Int bundles = ceilDiv(inGroup, bundle);
  Int widths[] = {pattern.valueWidth, b.i64(1)};

  SmallVector<Tensor> bundled;
  for (auto [type, width] : llvm::zip(op->getResultTypes(), widths))
    bundled.push_back(
        b.scratch(getElementTypeOrSelf(type),
                  {q[0], q[1] / inGroup * bundles, q[2], bundle * width}));
  bundled = b.forEachRow(
      bundled, 3, [&](ArrayRef<Int> at, kernels::Registers<Tensor> &outputs) {
        SmallVector<HeadRow, kBundle> rows;
        for (int i = 0; i < kBundle; ++i)
          rows.push_back({at[0],
                          at[1] / bundles * inGroup +
                              min(at[1] % bundles * bundle + i, inGroup - 1),
                          at[2]});
        b.when(
            bundle == 1, [&] { attend(pattern, rows.front(), outputs); },
            [&] { attend(pattern, rows, outputs); });
      });

  SmallVector<Tensor> results;
  for (unsigned i = 0; i < bundled.size(); ++i)
    results.push_back(b.generate(b.emptyResult(i), [&](ArrayRef<Int> at,
                                                       Value) {
      Int head = at[1] % inGroup;
      return b.read(bundled[i].get(),
                    {at[0], at[1] / inGroup * bundles + head / bundle, at[2],
                     head % bundle * widths[i] + (i == 0 ? at[3] : 0)});
    }));
  return results;
}

} // namespace mlir::pluck
