//===- RowSums.cpp - The general kernel's arithmetic ----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An entry has a score, `dot(q, k) * scale`. Attention adds its value to an
// online softmax. The gradient recomputes its probability p, and the score's
// gradient `p * (dot(d_out, v) - dot(d_out, out) + lse_grad)`. That times the
// first other row goes to dq or dk, and p times the second goes to dv.
//
// All three sweeps round a score in the same way. So a key that has a row to
// itself gets a probability of exactly 1, however large its score is.
//
// Rows.cpp has the thread mapping. No shared memory.
//
//===----------------------------------------------------------------------===//

#include "Builder/Rules/AttentionScores.h"
#include "Kernels/Attention/Rows.h"
#include "Kernels/Primitives/OnlineSoftmax.h"

#include <numbers>

namespace mlir::pluck::kernels {

namespace {
class HeadSums : public RowSums {
public:
  HeadSums(Kernel &k, const Sweep &sweep, const RowLanes &lanes, const Int &row,
           const Pred &isLive)
      : k(k), sweep(sweep), lanes(lanes), row(row), scale(getScale(k, sweep)),
        log2e(k.real(scale.type(), std::numbers::log2e)) {
    for (int i : {0, 1})
      if (sweep.own[i])
        own[i] = lanes.widen(
            lanes.load(locate(k.input(sweep.own[i]), sweep.own[i], row),
                       getWidth(i), isLive));
  }

protected:
  using Loaded = std::array<SmallVector<UInt>, 2>;

  UInt getWidth(int array) const { return k.arg32(sweep.widths[array]); }
  Buffer locate(const Buffer &start, Value memref, const Int &number) const {
    return lanes.locate(k.locateRow(start, memref, number));
  }
  Loaded loadOther(const Int &firstRow, const Entry &entry) const {
    Loaded loaded;
    for (int i : {0, 1})
      loaded[i] = lanes.load(
          locate(k.input(sweep.other[i]), sweep.other[i], firstRow) +
              entry.row * k.arg(sweep.getOtherStride(k.getHost(), i)),
          getWidth(i), entry.isKept);
    return loaded;
  }
  void store(Value result, int array, ArrayRef<Float> numbers) const {
    lanes.store(locate(k.output(result), result, row), getWidth(array),
                numbers);
  }

  Kernel &k;
  const Sweep &sweep;
  const RowLanes &lanes;
  Int row;
  Float scale, log2e;
  std::array<SmallVector<Float>, 2> own;
};

class ForwardSums final : public HeadSums {
public:
  using HeadSums::HeadSums;

  void add(const Int &firstRow, ArrayRef<Entry> entries) override {
    SmallVector<Loaded, 2> others;
    for (const Entry &entry : entries)
      others.push_back(loadOther(firstRow, entry));
    SmallVector<Float> scores;
    for (const Loaded &other : others)
      scores.push_back(dot(own[0], lanes.widen(other[0])));
    scores = lanes.reduce(scores);
    for (auto [score, entry] : llvm::zip(scores, entries))
      score = select(entry.isKept,
                     CappedScore(score * scale, sweep.op.softcap).score,
                     k.real(score.type(), -INFINITY));
    for (auto [weight, other] : llvm::zip(softmax.addScores(scores), others))
      addScaled(softmax.getSums(), weight, lanes.widen(other[1]));
  }

  SmallVector<Float> getState() const override { return softmax.getState(); }
  void merge(ArrayRef<Float> state) override { softmax.merge(state); }

  void writeResults() const override {
    store(sweep.results[0], 1, softmax.getResult(loadSink(k, sweep.op, row)));
    if (Value lse = sweep.results[1])
      k.when(lanes.getLaneInGroup() == 0,
             [&] { k.output(lse).store(row, bitsOf(softmax.getLogSum())); });
  }

private:
  OnlineSoftmax softmax{log2e, static_cast<int>(own[0].size())};
};

class GradientSums final : public HeadSums {
public:
  GradientSums(Kernel &k, const Sweep &sweep, const RowLanes &lanes,
               const Int &row, const Pred &isLive)
      : HeadSums(k, sweep, lanes, row, isLive) {
    SmallVector<Float> zeros = lanes.getZeros();
    for (int i : {0, 1})
      if (sweep.results[i])
        sums[i].insert(sums[i].end(), zeros.begin(), zeros.end());
    if (!sweep.isTransposed)
      ownStatistics = loadStatistics(row, isLive);
  }

  void add(const Int &firstRow, ArrayRef<Entry> entries) override {
    SmallVector<Loaded, 2> others;
    SmallVector<UInt> statistics;
    for (const Entry &entry : entries) {
      others.push_back(loadOther(firstRow, entry));
      statistics.push_back(
          sweep.isTransposed
              ? loadStatistics(firstRow + entry.row, entry.isKept)
              : ownStatistics);
    }
    SmallVector<Float> dots;
    for (const Loaded &other : others)
      for (int i : {0, 1})
        dots.push_back(dot(own[i], lanes.widen(other[i])));
    dots = lanes.reduce(dots);
    for (auto [i, other] : llvm::enumerate(others)) {
      Type type = dots.front().type();
      SmallVector<UInt> bits = unpack(statistics[i], dots.front().width());
      CappedScore capped(dots[2 * i] * scale, sweep.op.softcap);
      Float weight = select(
          entries[i].isKept,
          exp2((capped.score - floatFromBits(bits[0], type)) * log2e), 0);
      Float dScore = weight * (dots[2 * i + 1] - floatFromBits(bits[1], type)) *
                     capped.slope;
      // Such a key has been loaded, and may hold NaN, even if all batches drop
      // it.
      if (sweep.padsByOther())
        dScore = select(entries[i].isKept, dScore, 0);
      addScaled(sums[0], dScore, lanes.widen(other[0]));
      if (sweep.isTransposed)
        addScaled(sums[1], weight, lanes.widen(other[1]));
    }
  }

  SmallVector<Float> getState() const override {
    SmallVector<Float> state(sums[0].begin(), sums[0].end());
    state.append(sums[1].begin(), sums[1].end());
    return state;
  }

  void merge(ArrayRef<Float> state) override {
    for (auto [sum, other] :
         llvm::zip_equal(llvm::concat<Var<Float>>(sums[0], sums[1]), state))
      sum += other;
  }

  void writeResults() const override {
    store(sweep.results[0], 0,
          llvm::map_to_vector(sums[0],
                              [&](const Float &sum) { return sum * scale; }));
    if (sweep.isTransposed)
      store(sweep.results[1], 1,
            SmallVector<Float>(sums[1].begin(), sums[1].end()));
  }

private:
  UInt loadStatistics(const Int &query, const Pred &wanted) const {
    Buffer numbers = k.input(sweep.statistics);
    return (numbers.asUnits(2 * numbers.getElementBytes()) + query)
        .loadIf(wanted);
  }

  std::array<Registers<Float>, 2> sums;
  UInt ownStatistics;
};
} // namespace

std::unique_ptr<RowSums> RowSums::create(Kernel &k, const Sweep &sweep,
                                         const RowLanes &lanes, const Int &row,
                                         const Pred &isLive) {
  if (sweep.isGradient())
    return std::make_unique<GradientSums>(k, sweep, lanes, row, isLive);
  return std::make_unique<ForwardSums>(k, sweep, lanes, row, isLive);
}

Int RowSums::getStateSize(const Sweep &sweep, const Int &laneElements) {
  if (sweep.isGradient())
    return laneElements * (sweep.isTransposed ? 2 : 1);
  return laneElements + OnlineSoftmax::kExtraState;
}

} // namespace mlir::pluck::kernels
