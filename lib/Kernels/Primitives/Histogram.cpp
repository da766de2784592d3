//===- Histogram.cpp - Counting, to find the bin of a rank ----------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// All threads of a block count with atomics in shared memory. One warp then
// finds the bin that holds the n-th largest item, in two steps. First each lane
// sums a 32nd of the bins, and a scan picks one of those groups. Then the lanes
// share that group's bins, and a second scan picks the bin.
//
// Shared memory: a counter for each bin, and a slot for each value that
// the warp hands back to the block.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Primitives/Histogram.h"

#include "Kernels/Primitives/Block.h"

namespace mlir::pluck::kernels {

/// The first lane at which `count`, summed over lanes, reaches `need`.
static BinChoice findLane(Kernel &k, const UInt &count, const UInt &need) {
  UInt sum = warpInclusiveSum(k, count);
  UInt lane = countOnes(ballot(sum < need));
  return {lane, shuffle(sum - count, lane), shuffle(count, lane)};
}

BinChoice warpFindBin(Kernel &k, const Buffer &counts, int bins,
                      const UInt &need) {
  // First each lane sums a group of bins, lane 0 the highest. Each starts at a
  // different unit of its group, to keep out of the others' banks.
  int group = bins / kWarpSize;
  int perUnit = 16 / counts.getElementBytes();
  int units = group / perUnit;
  UInt first = (kWarpSize - 1 - k.lane()) * units;
  UInt sum = need.like(0);
  for (int i = 0; i < units; ++i)
    for (const UInt &count :
         unpack(counts.asUnits(16)[first + ((k.lane() ^ i) & (units - 1))],
                need.width()))
      sum += count;
  BinChoice coarse = findLane(k, sum, need);

  // Then the lanes share the group, with one bin or two each.
  UInt top = bins - 1 - coarse.bin * group;
  int each = group / kWarpSize;
  UInt upper = counts[top - k.lane() * each];
  UInt both = each == 1 ? upper : upper + counts[top - k.lane() * each - 1];
  BinChoice fine = findLane(k, both, need - coarse.above);
  BinChoice choice = {top - fine.bin * each, coarse.above + fine.above,
                      fine.inside};
  if (each == 1)
    return choice;
  upper = shuffle(upper, fine.bin);
  Pred isUpper = choice.above + upper >= need;
  return {select(isUpper, choice.bin, choice.bin - 1),
          select(isUpper, choice.above, choice.above + upper),
          select(isUpper, upper, choice.inside - upper)};
}

BlockHistogram::BlockHistogram(Kernel &k, int bins, unsigned bits)
    : k(k), bins(bins), counts(k.shared(k.getIntegerType(bits), bins)) {
  clear();
}

void BlockHistogram::clear() const {
  k.strided(k.u32(bins * counts.getElementBytes() / 16),
            [&](const UInt &i) { counts.asUnits(16).store(i, 0); });
}

/// Shared memory adds only words. A wider atomic would be a loop that retries.
void BlockHistogram::add(const UInt &bin, const UInt &amount) const {
  Buffer words = (counts + bin).as(k.getI32Type());
  SmallVector<UInt> halves = unpack(amount, 32);
  UInt before = words.atomicAdd(halves[0]);
  (words + 1).atomicAdd(halves[1] + (before + halves[0] < before).to<UInt>(32));
}

void BlockHistogram::addOtherBlocks(const UInt &blocks) const {
  constexpr int kLargestCluster = 8;
  k.when(k.boolean(k.getChip().hasClusters) & (blocks > 1), [&] {
    k.strided(k.u32(bins), [&](const UInt &bin) {
      UInt sum = counts[bin];
      // Without branches, so that the loads overlap. Each warp starts at
      // another block.
      for (int i = 0; i < kLargestCluster; ++i) {
        UInt other = (k.warp() + i) & (blocks - 1);
        Pred isNew = (i < blocks) & (other > 0);
        sum += select(isNew, k.inBlock(counts, other)[bin], 0);
      }
      counts.store(bin, sum);
    });
    k.barrier();
  });
}

SmallVector<UInt> BlockHistogram::findBin(
    const UInt &need,
    function_ref<SmallVector<UInt>(const BinChoice &)> conclude) const {
  return inFirstWarp(k, [&] {
    SmallVector<UInt> values = conclude(warpFindBin(k, counts, bins, need));
    k.syncWarp();
    for (int i = 0; i < bins * counts.getElementBytes() / 16; i += kWarpSize)
      (counts.asUnits(16) + k.lane()).store(i, 0);
    return values;
  });
}

} // namespace mlir::pluck::kernels
