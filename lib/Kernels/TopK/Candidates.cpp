//===- Candidates.cpp - The scores that pass a filter ---------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Top-k of long rows and sampling both read a row once, and keep only the
// scores that reach a bound from a sample. A lane claims slots for all its hits
// in a tile with one atomic. Each block of a cluster fills a list of its own,
// and then copies it behind that of the first block.
//
// Shared memory: a stage with a tile for each warp, and the ranks.
//
//===----------------------------------------------------------------------===//

#include "Kernels/TopK/Candidates.h"
#include "Kernels/Primitives/Block.h"

namespace mlir::pluck::kernels {

CandidateList::CandidateList(Kernel &k, const Segment &segment,
                             const Tile &tile, const FilterPlan &plan)
    : stage(k.dynamicShared()),
      ranks((stage + k.arg32(plan.stageBytes))
                .as(segment.getRow().getCode().getRankType())),
      capacity(k.arg32(plan.capacity)),
      part(k.block().to(32) & k.arg32(plan.launch.cluster - 1)),
      count(k.u32(0)), k(k), segment(segment), tile(tile),
      code(segment.getRow().getCode()), plan(plan) {}

void CandidateList::forEach(function_ref<void(const UInt &)> body) const {
  k.strided(count, [&](const UInt &i) { body(ranks[i]); });
}

Buffer CandidateList::getStaged() const {
  return (stage + k.warp() * tile.getBytes())
      .as(k.getIntegerType(tile.elementBits));
}

/// A thread later reads just the slots that it writes here.
void CandidateList::load(const UInt &wanted,
                         function_ref<UInt(const UInt &)> offsetOf) {
  count = wanted;
  forEachLoaded(
      k, count, [&](const UInt &i) { return segment.load(offsetOf(i)); },
      [&](const UInt &i, const UInt &element) {
        ranks.store(i, segment.getRank(element, offsetOf(i)));
      });
  k.barrier();
}

UInt CandidateList::chooseBound(const BlockHistogram &histogram,
                                const UInt &sampleRank, int prefetches) {
  // One run from each stride, at a place that a hash picks, so that periodic
  // rows are sampled fairly.
  UInt slots = segment.getLength() / plan.sampleRun;
  UInt runs =
      clamp(slots / k.arg32(plan.sampleRatio), 1, capacity / plan.sampleRun);
  UInt stride = slots / runs;
  load(runs * plan.sampleRun, [&](const UInt &i) {
    UInt run = i / plan.sampleRun;
    UInt jitter = multiplyHigh(run * 0x9E3779B1U, stride);
    return (run * stride + jitter) * plan.sampleRun + i % plan.sampleRun;
  });
  // The memory would idle until the filter starts.
  if (k.getChip().hasClusters)
    k.when(k.lane() < prefetches, [&] {
      UInt warps = k.threads() / kWarpSize;
      segment.prefetchTile(k.lane() * k.arg32(plan.launch.cluster) * warps +
                           (part * warps + k.warp()));
    });
  return narrow(
      k, histogram, code, [&](auto body) { forEach(body); },
      k.constant<UInt>(code.getRankType(), 0), code.getMaxRank(),
      min(sampleRank, count), sampleRank / 16);
}

UInt CandidateList::toRaw(const UInt &element, const UInt &offset) const {
  return segment.holdsRanks() ? element : code.join(element, offset);
}

void CandidateList::append(const Buffer &appended, const UInt &element,
                           const UInt &offset) const {
  UInt raw = toRaw(element, offset);
  UInt slot = appended.atomicAdd(1);
  k.when(slot < capacity, [&] { ranks.store(slot, raw); });
}

void CandidateList::appendHits(const Buffer &appended, ArrayRef<UInt> data,
                               const UInt &hits, const UInt &start) const {
  Buffer staged = getStaged();
  k.when(hits != 0, [&] {
    tile.stage(k, staged, data);
    UInt found = countOnes(hits);
    UInt first = appended.atomicAdd(found);
    k.when(first + found <= capacity, [&] {
      // In 64 bits, so that LLVM can step a pointer instead.
      Var<UInt> slot = first.to(64);
      tile.forEachHit(k, hits, [&](const UInt &offset) {
        ranks.store(slot, toRaw(staged[offset], start + offset));
        slot += 1;
      });
    });
  });
}

void CandidateList::gatherCluster(const UInt &parts, const Buffer &appended) {
  k.clusterArrive();
  k.clusterWait();
  UInt each =
      k.inBlock(appended, min(k.lane(), parts - 1)).loadIf(k.lane() < parts);
  count = warpReduceSum(each);
  UInt before = warpReduceSum(select(k.lane() < part, each, 0));
  UInt own = shuffle(each, part);
  k.when((part != 0) & fits(), [&] {
    Buffer first = k.inBlock(ranks, 0) + before;
    k.strided(own, [&](const UInt &i) { first.store(i, ranks[i]); });
  });
  k.clusterArrive();
  k.clusterWait();
}

void CandidateList::gather(const UInt &parts, const Buffer &appended) {
  k.when(
      k.boolean(k.getChip().hasClusters) & (parts > 1),
      [&] { gatherCluster(parts, appended); },
      [&] {
        k.barrier();
        count = appended.load();
      });
}

void CandidateList::rankAll(function_ref<void(const UInt &)> visit) const {
  k.strided(count, [&](const UInt &i) {
    UInt rank = ranks[i];
    if (!segment.holdsRanks()) {
      rank = segment.getRank(code.upperHalf(rank).to(tile.elementBits),
                             rank.to(32));
      ranks.store(i, rank);
    }
    visit(rank);
  });
}

} // namespace mlir::pluck::kernels
