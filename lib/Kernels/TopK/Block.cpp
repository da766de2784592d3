//===- Block.cpp - Top-k of a segment, by a block or a cluster ------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The block gathers candidates in shared memory: a set of ranks that is sure to
// hold the k best. It then finds the k-th of them by histograms, and sorts or
// passes on the winners. There are three ways to get the candidates:
//
// - A segment that fits is loaded whole.
// - A longer one is read once. A sample gives a bound, and each warp takes
//   tiles in turn and appends the scores that may reach it. If too few reach
//   the bound, or too many for the buffer, the block tries once more with a
//   corrected bound.
// - If that fails too, histograms over the segment itself find a bound that
//   fits.
//
// The blocks of a cluster take the same sample, share out the tiles, and hand
// their candidates to the first block, which does the rest.
//
// Shared memory: a histogram, a few counters, a stage with a tile for each warp
// (later the winners), and the candidates.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Primitives/Block.h"
#include "Kernels/Primitives/MergeSort.h"
#include "Kernels/TopK/BlockPlan.h"

namespace mlir::pluck::kernels {

// The counters. Each of the two attempts has its own, so that none is ever
// reset.
static constexpr int kAppended = 0;
static constexpr int kBelowBound = 2;
static constexpr int kRescanned = 4;
static constexpr int kWinners = 5;
static constexpr int kCounters = 6;

/// The bitonic sort has the shorter chain, and the merge sort fewer
/// instructions.
static constexpr int kMostBitonic = 256;

namespace {
class BlockKernel {
public:
  BlockKernel(TopKProblem &problem, Kernel &k, const Level &level,
              const BlockPlan &plan)
      : problem(problem), k(k), plan(plan), segment(problem, k, level),
        tile(Segment::getTile(problem, level)),
        code(segment.getRow().getCode()), histogram(k, kNarrowBins),
        counters(k.shared(k.getI32Type(), kCounters)),
        list(k, segment, tile, plan),
        low(k.constant<UInt>(code.getRankType(), 0)), high(code.getMaxRank()) {}

  void emit();

private:
  void filter(const UInt &parts, const Buffer &appended);
  UInt rankCandidates(const Buffer &belowBound);
  Pred readOnce();
  void rescan();
  void finish();

  TopKProblem &problem;
  Kernel &k;
  const BlockPlan &plan;
  Segment segment;
  Tile tile;
  const RankCode &code;
  BlockHistogram histogram;
  Buffer counters;
  CandidateList list;
  /// A range that holds the best candidates.
  Var<UInt> low, high;
};
} // namespace

void BlockKernel::filter(const UInt &parts, const Buffer &appended) {
  k.when(list.part == 0, [&] {
    segment.forEachEdge(k.thread(), [&](const UInt &offset) {
      list.append(appended, segment.load(offset), offset);
    });
  });

  // Where the bound wins every tie of a tile, a score must be better to pass.
  UInt key = code.upperHalf(low);
  UInt equal = code.getScore(key);
  UInt better = code.getScore(
      key + (key < code.upperHalf(code.getMaxRank())).to<UInt>(key.type()));
  UInt warps = k.threads() / kWarpSize;
  k.loop<UInt>(
      list.part * warps + k.warp(), segment.getTileCount(), parts * warps,
      [&](const UInt &number) {
        UInt hits;
        SmallVector<UInt> data = segment.loadTile(number, hits);
        UInt start = segment.getTileStart(number);
        UInt bestTie = code.getTie(segment.getPosition(
            start + (code.prefersLast() ? tile.getElements() : 0)));
        UInt bound = select(bestTie < code.lowerHalf(low), better, equal);
        hits &=
            segment.holdsRanks()
                ? tile.find(data, [&](const UInt &rank) { return rank >= low; })
                : tile.findScores(data, code, bound);
        list.appendHits(appended, data, hits, start);
      });
}

/// Turns what the filter appended into ranks, and counts those that reach the
/// bound.
UInt BlockKernel::rankCandidates(const Buffer &belowBound) {
  Var<UInt> best = low.like(0);
  list.rankAll([&](const UInt &rank) {
    best = max(best, rank);
    k.when(rank < low, [&] { belowBound.atomicAdd(1); });
  });
  high = code.join(blockReduceMax(k, code.upperHalf(best)).front(),
                   code.getMaxTie());
  return list.count - belowBound.load();
}

/// Whether the first block got its candidates. The others always succeed.
Pred BlockKernel::readOnce() {
  Var<Pred> succeeded = k.boolean(true);
  Var<UInt> attempt = k.u32(0);
  Var<UInt> sampleRank = k.arg32(plan.sampleRank);
  k.repeat([&] {
    UInt parts = select(attempt == 0, k.arg32(plan.launch.cluster), 1);
    Buffer appended = counters + kAppended + attempt;
    low =
        list.chooseBound(histogram, sampleRank, problem.policy.blockPrefetches);
    filter(parts, appended);
    list.gather(parts, appended);
    k.when(list.part == 0, [&] {
      Var<UInt> reached = list.count;
      k.when(list.fits(), [&] {
        reached = rankCandidates(counters + kBelowBound + attempt);
      });
      succeeded = list.fits() & (reached >= segment.getKeep());
      k.when(!succeeded, [&] {
        // A sample stands for as many scores as it just did, or as it should.
        UInt each = max(reached / sampleRank, k.arg32(plan.sampleRatio));
        sampleRank = max((segment.getKeep() + 2 * list.capacity) / 3 / each, 1);
      });
    });
    attempt += 1;
    return (attempt < 2) & !succeeded;
  });
  return succeeded;
}

void BlockKernel::rescan() {
  auto forEachRank = [&](function_ref<void(const UInt &)> body) {
    forEachLoaded(
        k, segment.getLength(), [&](const UInt &i) { return segment.load(i); },
        [&](const UInt &i, const UInt &element) {
          body(segment.getRank(element, i));
        });
  };
  high = code.getMaxRank();
  low = narrow(k, histogram, code, forEachRank, low.like(0), high,
               segment.getKeep(), list.capacity - segment.getKeep());
  forEachRank([&](const UInt &rank) {
    k.when(rank >= low, [&] {
      list.ranks.store((counters + kRescanned).atomicAdd(1), rank);
    });
  });
  k.barrier();
  list.count = counters[kRescanned];
}

void BlockKernel::finish() {
  UInt keep = segment.getKeep();
  k.when(list.count > keep, [&] {
    low = narrow(
        k, histogram, code, [&](auto body) { list.forEach(body); }, low, high,
        keep, 0);
  });
  const TopKRow &row = segment.getRow();
  Buffer winners = list.stage.as(code.getRankType());
  list.forEach([&](const UInt &rank) {
    k.when(rank >= low, [&] {
      UInt slot = (counters + kWinners).atomicAdd(1);
      k.when(
          segment.isLast(), [&] { winners.store(slot, row.toListOrder(rank)); },
          [&] { segment.passOn(slot, rank); });
    });
  });
  k.when(segment.isLast(), [&] {
    if (problem.op.getOrder() == Order::Any)
      k.barrier();
    else
      k.when(
          k.flag(problem.kept > kMostBitonic),
          [&] {
            k.barrier();
            blockMergeSort(k, winners, keep, k.thread());
          },
          [&] { blockBitonicSort(k, winners, keep); });
    k.strided(keep, [&](const UInt &i) {
      row.write(i, row.fromListOrder(winners[i]));
    });
    row.pad(keep + k.thread(), k.threads());
    if (problem.hasSoftmaxes()) {
      k.barrier();
      k.when(k.warp() == 0,
             [&] { row.finishSoftmaxes(k.u32(kWarpSize), k.boolean(true)); });
    }
  });
}

void BlockKernel::emit() {
  k.when(k.thread() < kCounters, [&] { counters.store(k.thread(), 0); });
  k.when(
      segment.getLength() <= list.capacity,
      [&] {
        k.when(list.part == 0, [&] {
          list.load(segment.getLength(), [](const UInt &i) { return i; });
        });
      },
      [&] { k.when(!readOnce(), [&] { rescan(); }); });
  k.when(list.part == 0, [&] { finish(); });
}

void launchBlockTopK(TopKProblem &problem, const Level &level) {
  BlockPlan plan(problem, level);
  problem.host.launch(
      level.input ? "top_k_merge" : "top_k_block", plan.launch,
      [&](Kernel &k) { BlockKernel(problem, k, level, plan).emit(); });
}

} // namespace mlir::pluck::kernels
