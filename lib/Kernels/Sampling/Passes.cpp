//===- Passes.cpp - The passes of a sample over its row -------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The first pass is top-k's filter, with a bound from a sample that suits the
// row's k. It also finds the largest logit and, unless k is small, takes a
// survey for `top_p` or a large k.
//
// A later pass is given a bracket of keys. It adds up exact weights, in total
// and for each stretch of the row, and keeps the bracket's entries as
// candidates. In case those do not fit, it also spreads them over a histogram.
// A bracket of one key needs neither.
//
// Shared memory: the candidates with their stage, three histograms, and each
// block's totals.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Sampling/Passes.h"
#include <cmath>

namespace mlir::pluck::kernels {

Tally::Tally(const SampleRow &row)
    : low(row.lowestKey), high(low), inside(row.k.u32(0)), above(inside),
      least(low), most(low), isHeld(row.k.boolean(false)), isWeighed(isHeld),
      insideWeight(UInt(row.k.i64(0))), reachedWeight(insideWeight),
      keptWeight(insideWeight), leastReached(row.highestKey) {}

Passes::Passes(const SampleRow &row)
    : row(row), k(row.k), list(k, row.segment, row.plan.tile, row.plan),
      counts(k, kNarrowBins), zoom(k, kNarrowBins, 64),
      stretches(k, kNarrowBins, 64), tally(row), skippedTies(k.boolean(false)),
      appended(k.shared(k.getI32Type(), 1)),
      stretchShift(k.arg32(Int(bitLength(
          UInt((row.plan.problem.rowSize / row.plan.tile.getElements() + 2) /
               kNarrowBins))))) {}

SmallVector<UInt> Passes::finish(ArrayRef<Reduced> values) {
  SmallVector<UInt> own = blockReduce(k, values);
  SmallVector<Buffer> slots;
  Pred isShared = k.boolean(k.getChip().hasClusters) & (row.blocks > 1);
  k.when(isShared & (k.thread() == 0), [&] {
    for (const UInt &value : own)
      slots.emplace_back(k.shared(value.type(), 1)).store(value);
  });
  list.gather(row.blocks, appended);
  Registers<UInt> totals(own.begin(), own.end());
  k.when(isShared, [&] {
    for (auto [total, slot] : llvm::zip(totals, slots))
      total = k.inBlock(slot, min(k.lane(), row.blocks - 1)).load();
    for (auto [total, each] : llvm::zip(totals, values))
      total = each.overWarp(select(k.lane() < row.blocks, total, 0));
  });
  k.when((list.part == 0) & list.fits(),
         [&] { list.rankAll([](const UInt &) {}); });
  return {totals.begin(), totals.end()};
}

/// Gives the sample's least finite key, and the greatest that is to be no
/// candidate.
KeyRange Passes::takeSample(const UInt &sampleRank) {
  const RankCode &code = row.code;
  UInt bound = code.upperHalf(list.chooseBound(
      counts, sampleRank, row.plan.problem.policy.blockPrefetches));
  bound = clamp(bound, row.lowestKey, row.highestKey);
  Var<UInt> reached = k.u32(0), least = row.highestKey;
  list.forEach([&](const UInt &rank) {
    UInt key = code.upperHalf(rank);
    reached += (key >= bound).to<UInt>(32);
    least = min(least, select(key >= row.lowestKey, key, least));
  });
  SmallVector<UInt> all =
      blockReduce(k, {{reached, warpReduceSum}, {~least, warpReduceMax}});
  skippedTies =
      (all[0] * k.arg32(row.plan.sampleRatio) > list.capacity / 4 * 3) &
      (bound < row.highestKey);
  return {~all[1], select(skippedTies, bound, bound - 1)};
}

void Passes::readFirst() {
  const SamplePlan &plan = row.plan;
  const RankCode &code = row.code;
  const UInt &topK = row.rule.topK;
  k.when(k.thread() == 0, [&] { appended.store(0); });
  // What the filter lets through varies, so it aims at a part of the capacity.
  UInt mostRank = k.arg32(max(plan.capacity * 5 / 8 / plan.sampleRatio, 1));
  UInt rankForK(
      plan.getSampleRank(Int(ceilDiv(topK, k.arg32(plan.sampleRatio)))));
  Pred isSmall = (topK > 0) & (rankForK <= mostRank);
  Pred isSampled = row.size > min(list.capacity, SamplePlan::kLeastSampled);
  isSurveyed = k.boolean(row.plan.op.getTopK() || row.plan.op.getTopP()) &
               isSampled & !isSmall & ((topK > 0) | (row.rule.topP < 1));
  Var<UInt> sampleLow = row.lowestKey, sampleHigh = row.lowestKey - 1;
  k.when(isSampled, [&] {
    // `min_p` alone may keep only candidates. A survey needs just enough to
    // find its top.
    UInt otherwise =
        min(mostRank, select(isSurveyed, k.u32(4), plan.sampleRun + 1));
    KeyRange sampled = takeSample(select(isSmall, rankForK, otherwise));
    sampleLow = sampled.low;
    sampleHigh = sampled.high;
  });
  const Survey &counted = survey.emplace(row, KeyRange{sampleLow, sampleHigh});
  k.barrier();

  tally.low = tally.least = sampleHigh + 1;
  UInt bound = code.getScore(tally.low);
  Var<UInt> largest = code.getWorstScore();
  row.forEachTile(list.part, list.getStaged(),
                  [&](const UInt &, const UInt &start, ArrayRef<UInt> data,
                      const UInt &best) {
                    largest = code.getBest({largest, best});
                    list.appendHits(appended, data,
                                    plan.tile.findScores(data, code, bound),
                                    start);
                    k.when(isSurveyed, [&] { counted.add(data); });
                  });
  peak = finish(Reduced{code.getKey(largest), warpReduceMax}).front();
  tally.high = tally.most = peak;
  tally.inside = list.count;
  tally.isHeld = list.fits();
}

void Passes::readAgain(const Weights &weights, const KeyRange &bracket,
                       const UInt &floor, const Pred &byWeight) {
  const Tile &tile = row.plan.tile;
  const RankCode &code = row.code;
  tally.low = bracket.low;
  tally.high = bracket.high;
  zoom.clear();
  stretches.clear();
  k.when(k.thread() == 0, [&] { appended.store(0); });
  k.barrier();

  Pred isOneKey = bracket.low == bracket.high;
  Float floorLogit = row.getLogit(floor), lowLogit = row.getLogit(bracket.low);
  Var<UInt> inside = k.u32(0), above = inside, least = bracket.high,
            most = bracket.low;
  Var<UInt> insideWeight = UInt(k.i64(0)), reachedWeight = insideWeight,
            keptWeight = insideWeight;
  Var<Float> leastReached = k.real(row.type, INFINITY);
  auto weighTile = [&](const UInt &number, ArrayRef<UInt> data) {
    // Only a nucleus needs the weight below the bracket.
    bool hasBelow = static_cast<bool>(row.plan.op.getTopP());
    UInt kept = reachedWeight.like(0), below = kept;
    for (const UInt &bits : tile.getElements(data)) {
      Float x = row.toLogit(bits);
      UInt weight = roundToWeight(select(
          x >= (hasBelow ? floorLogit : lowLogit), weights.estimate(x), 0));
      kept += weight;
      if (hasBelow)
        below += select(x >= lowLogit, 0, weight);
      if (row.plan.problem.dispatch.getOutputs().size() > 1)
        leastReached =
            select(x >= lowLogit, min(leastReached, x), leastReached);
    }
    keptWeight += kept;
    reachedWeight += kept - below;
    UInt sum = warpReduceSum(kept - below);
    k.when(k.lane() == 0, [&] { stretches.add(getStretch(number), sum); });
  };
  auto keepBracket = [&](const UInt &start, ArrayRef<UInt> data) {
    UInt higher =
        select(bracket.high < peak,
               tile.findScores(data, code, code.getScore(bracket.high + 1)), 0);
    UInt hits =
        tile.findScores(data, code, code.getScore(bracket.low)) ^ higher;
    above += countOnes(higher);
    inside += countOnes(hits);
    k.when((hits != 0) & !isOneKey, [&] {
      list.appendHits(appended, data, hits, start);
      tile.forEachHit(k, hits, [&](const UInt &offset) {
        UInt bits = list.getStaged()[offset];
        UInt key = code.getKey(bits), weight = weights.weigh(row.toLogit(bits));
        least = min(least, key);
        most = max(most, key);
        insideWeight += weight;
        zoom.add(((key - bracket.low) >> getZoomShift()).to(32),
                 select(byWeight, weight, 1));
      });
    });
  };
  row.forEachTile(list.part, list.getStaged(),
                  [&](const UInt &number, const UInt &start,
                      ArrayRef<UInt> data, const UInt &best) {
                    k.when(anyLane(row.toLogit(best) >= floorLogit), [&] {
                      weighTile(number, data);
                      keepBracket(start, data);
                    });
                  });

  SmallVector<UInt> all =
      finish({{inside, warpReduceSum},
              {above, warpReduceSum},
              {~least, warpReduceMax},
              {most, warpReduceMax},
              {insideWeight, warpReduceSum},
              {reachedWeight, warpReduceSum},
              {keptWeight, warpReduceSum},
              {~code.getKey(bitsOf(leastReached.to(row.plan.problem.element))),
               warpReduceMax}});
  tally.inside = all[0];
  tally.above = all[1];
  tally.least = ~all[2];
  tally.most = all[3];
  tally.insideWeight =
      select(isOneKey, all[0].to(64) * weights.weigh(lowLogit), all[4]);
  tally.reachedWeight = all[5];
  tally.keptWeight = all[6];
  tally.leastReached = ~all[7];
  tally.isHeld = list.fits() & !isOneKey;
  tally.isWeighed = k.boolean(true);
}

} // namespace mlir::pluck::kernels
