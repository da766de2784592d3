//===- Survey.cpp - A guess at where a filter cuts a row ------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Exact weights need the row's largest logit, which only the end of the first
// pass gives. So that pass counts the logits instead, in bins of equal width. A
// bin's weight is then about its count times the weight of its middle, which
// finds the edge of the nucleus to within a few bins. The second pass can then
// keep all the logits of those bins.
//
// Bin 0 is open below. The first pass's candidates stand in for a bin above all
// others, with their exact weight.
//
// Shared memory: a counter for each bin.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Sampling/Survey.h"
#include "Kernels/Primitives/Block.h"

namespace mlir::pluck::kernels {

static constexpr int kLeadersBin = kNarrowBins - 1, kTopBin = kLeadersBin - 1;
/// Logits that are this many temperatures below the top share bin 0.
static constexpr double kDepth = 24;

Survey::Survey(const SampleRow &row, const KeyRange &sampled)
    : row(row), k(row.k), counts(k, kNarrowBins), topKey(sampled.high),
      top(row.getLogit(sampled.high)), leaders(k.u32(0)),
      leadersWeight(UInt(k.i64(0))) {
  Float range = top - row.getLogit(min(sampled.low, sampled.high));
  Float deepest = row.rule.temperature.to(row.type) * k.real(row.type, kDepth);
  width = select(row.rule.topK > 0, range, min(range, deepest)) *
          k.real(row.type, 1.0 / (kTopBin - 1));
}

void Survey::add(ArrayRef<UInt> data) const {
  Type f32 = k.getF32Type();
  UInt scale = bitsOf(1 / (width.to(f32) * kTopBin));
  // Adding this leaves the nearest integer in the lowest bits.
  Float large = k.real(f32, 0x1p23);
  for (const UInt &bits : row.plan.tile.getElements(data)) {
    // From 0 to 1. Where the width is 0, the top itself gives 0.
    UInt depth =
        emitInstruction("mul.rn.sat.f32 $0, $1, $2", k.getI32Type(),
                        {bitsOf((top - row.toLogit(bits)).to(f32)), scale});
    counts.add(bitsOf(fma(floatFromBits(depth, f32), k.real(f32, -kTopBin),
                          large + kTopBin)) -
               bitsOf(large));
  }
}

void Survey::finish(const UInt &candidates, const UInt &weight) {
  counts.addOtherBlocks(row.blocks);
  leaders = candidates;
  leadersWeight = weight;
}

Float Survey::getMiddle(const UInt &bin) const {
  return top - (kTopBin - bin).to<Float>(row.type) * width;
}

KeyRange Survey::getKeys(const UInt &lowBin, const UInt &highBin,
                         const UInt &peak) const {
  // A little over half, for the rounding in `add`.
  Float reach = width * k.real(row.type, 0.55);
  UInt low = select(lowBin == 0, row.lowestKey,
                    row.getKeyFrom(getMiddle(lowBin) - reach));
  UInt high = min(row.getKeyUpTo(getMiddle(highBin) + reach), topKey);
  return {select(lowBin == kLeadersBin, topKey + 1, low),
          select(highBin == kLeadersBin, peak, high)};
}

KeyRange Survey::findKth(const UInt &peak) const {
  UInt bin =
      inFirstWarp(k, [&]() -> SmallVector<UInt> {
        return {
            warpFindBin(k, counts.getCounts(), kNarrowBins, row.rule.topK).bin};
      }).front();
  bin = select(row.rule.topK <= leaders, kLeadersBin, bin);
  return getKeys(bin, bin, peak);
}

KeyRange Survey::findNucleus(const Weights &weights, const UInt &floor,
                             const UInt &peak,
                             const BlockHistogram &scratch) const {
  Type f32 = k.getF32Type();
  Float least = row.getLogit(floor);
  Var<UInt> own = leadersWeight.like(0);
  k.strided(k.u32(kNarrowBins), [&](const UInt &bin) {
    UInt count = counts.getCounts()[bin];
    count -= select(bin == kTopBin, min(leaders, count), 0);
    Float middle = getMiddle(bin);
    Pred isKept =
        (bin > 0) & (fma(width, k.real(row.type, 0.5), middle) >= least);
    UInt weight = select(isKept, count.to(64) * weights.weigh(middle), 0);
    weight = select(bin == kLeadersBin, leadersWeight, weight);
    scratch.getCounts().store(bin, weight);
    own += weight;
  });
  UInt total = blockReduce(k, Reduced{own, warpReduceSum}).front();
  SmallVector<UInt> bins = inFirstWarp(k, [&]() -> SmallVector<UInt> {
    // A logit may lie anywhere in its bin, and the lowest bins are only partly
    // kept.
    const SampleRule &rule = row.rule;
    Float whole = total.to<Float>(f32);
    Float error =
        whole * rule.topP * (1 - rule.topP) * width.to(f32) / rule.temperature +
        weights.estimate(max(least, getMiddle(k.u32(0)))) *
            (8 * k.arg32(row.plan.sampleRatio)).to<Float>(f32);
    UInt doubt = roundToWeight(min(error, whole)),
         need = rule.getNucleusWeight(total);
    auto find = [&](const UInt &weight) {
      return warpFindBin(k, scratch.getCounts(), kNarrowBins,
                         clamp(weight, 1, total))
          .bin;
    };
    UInt lowBin = find(need + doubt);
    return {lowBin, find(need - min(doubt, need))};
  });
  return getKeys(bins[0], bins[1], peak);
}

} // namespace mlir::pluck::kernels
