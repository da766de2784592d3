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
#include "Kernels/TopK/Narrow.h"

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
        counters(k.shared(k.getI32Type(), kCounters)), stage(k.dynamicShared()),
        candidates((stage + k.arg32(plan.stageBytes)).as(code.getRankType())),
        capacity(k.arg32(plan.capacity)),
        part(k.block().to(32) & k.arg32(level.cluster - 1)), count(k.u32(0)),
        low(k.constant<UInt>(code.getRankType(), 0)), high(code.getMaxRank()) {}

  void emit();

private:
  void forEachCandidate(function_ref<void(const UInt &)> body);
  void loadCandidates(const UInt &wanted,
                      function_ref<UInt(const UInt &)> offsetOf);
  void chooseBound(const UInt &sampleRank);
  UInt toRaw(const UInt &element, const UInt &offset);
  void filter(const UInt &parts, const Buffer &appended);
  void gatherCluster(const UInt &parts, const Buffer &appended);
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
  Buffer counters, stage, candidates;
  UInt capacity;
  /// The block's number in its cluster.
  UInt part;
  /// The candidates' number, and a range that holds the best of them.
  Var<UInt> count, low, high;
};
} // namespace

void BlockKernel::forEachCandidate(function_ref<void(const UInt &)> body) {
  k.strided(count, [&](const UInt &i) { body(candidates[i]); });
}

/// A thread later reads just the slots that it writes here.
void BlockKernel::loadCandidates(const UInt &wanted,
                                 function_ref<UInt(const UInt &)> offsetOf) {
  count = wanted;
  forEachLoaded(
      k, count, [&](const UInt &i) { return segment.load(offsetOf(i)); },
      [&](const UInt &i, const UInt &element) {
        candidates.store(i, segment.getRank(element, offsetOf(i)));
      });
  k.barrier();
}

void BlockKernel::chooseBound(const UInt &sampleRank) {
  // One run from each stride, at a place that a hash picks, so that periodic
  // rows are sampled fairly.
  UInt slots = segment.getLength() / plan.sampleRun;
  UInt runs =
      clamp(slots / k.arg32(plan.sampleRatio), 1, capacity / plan.sampleRun);
  UInt stride = slots / runs;
  loadCandidates(runs * plan.sampleRun, [&](const UInt &i) {
    UInt run = i / plan.sampleRun;
    UInt jitter = multiplyHigh(run * 0x9E3779B1U, stride);
    return (run * stride + jitter) * plan.sampleRun + i % plan.sampleRun;
  });
  // The memory would idle until the filter starts.
  if (k.getChip().hasClusters)
    k.when(k.lane() < problem.policy.blockPrefetches, [&] {
      UInt warps = k.threads() / kWarpSize;
      segment.prefetchTile(k.lane() * k.arg32(plan.launch.cluster) * warps +
                           (part * warps + k.warp()));
    });
  low = narrow(
      k, histogram, code, [&](auto body) { forEachCandidate(body); },
      low.like(0), code.getMaxRank(), min(sampleRank, count), sampleRank / 16);
}

/// The filter appends a score with its offset, and leaves the ranking for
/// later, when all lanes have work.
UInt BlockKernel::toRaw(const UInt &element, const UInt &offset) {
  return segment.holdsRanks() ? element : code.join(element, offset);
}

void BlockKernel::filter(const UInt &parts, const Buffer &appended) {
  k.when(part == 0, [&] {
    segment.forEachEdge([&](const UInt &offset) {
      UInt raw = toRaw(segment.load(offset), offset);
      UInt slot = appended.atomicAdd(1);
      k.when(slot < capacity, [&] { candidates.store(slot, raw); });
    });
  });

  // Where the bound wins every tie of a tile, a score must be better to pass.
  UInt key = code.upperHalf(low);
  UInt equal = code.getScore(key);
  UInt better = code.getScore(
      key + (key < code.upperHalf(code.getMaxRank())).to<UInt>(key.type()));
  Buffer staged = (stage + k.warp() * tile.getBytes())
                      .as(k.getIntegerType(tile.elementBits));
  UInt warps = k.threads() / kWarpSize;
  k.loop<UInt>(
      part * warps + k.warp(), segment.getTileCount(), parts * warps,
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
        k.when(hits != 0, [&] {
          tile.stage(k, staged, data);
          UInt found = countOnes(hits);
          UInt first = appended.atomicAdd(found);
          k.when(first + found <= capacity, [&] {
            // In 64 bits, so that LLVM can step a pointer instead.
            Var<UInt> slot = first.to(64);
            tile.forEachHit(k, hits, [&](const UInt &offset) {
              candidates.store(slot, toRaw(staged[offset], start + offset));
              slot += 1;
            });
          });
        });
      });
}

/// Sets `count`. If that fits, the first block has all the candidates.
void BlockKernel::gatherCluster(const UInt &parts, const Buffer &appended) {
  k.clusterArrive();
  k.clusterWait();
  UInt each =
      k.inBlock(appended, min(k.lane(), parts - 1)).loadIf(k.lane() < parts);
  count = warpReduceSum(each);
  UInt before = warpReduceSum(select(k.lane() < part, each, 0));
  UInt own = shuffle(each, part);
  k.when((part != 0) & (count <= capacity), [&] {
    Buffer first = k.inBlock(candidates, 0) + before;
    k.strided(own, [&](const UInt &i) { first.store(i, candidates[i]); });
  });
  k.clusterArrive();
  k.clusterWait();
}

/// Turns what the filter appended into ranks, and counts those that reach the
/// bound.
UInt BlockKernel::rankCandidates(const Buffer &belowBound) {
  Var<UInt> best = low.like(0);
  k.strided(count, [&](const UInt &i) {
    UInt rank = candidates[i];
    if (!segment.holdsRanks()) {
      rank = segment.getRank(code.upperHalf(rank).to(tile.elementBits),
                             rank.to(32));
      candidates.store(i, rank);
    }
    best = max(best, rank);
    k.when(rank < low, [&] { belowBound.atomicAdd(1); });
  });
  high = code.join(blockReduceMax(k, code.upperHalf(best)).front(),
                   code.getMaxTie());
  return count - belowBound.load();
}

/// Whether the first block got its candidates. The others always succeed.
Pred BlockKernel::readOnce() {
  Var<Pred> succeeded = k.boolean(true);
  Var<UInt> attempt = k.u32(0);
  Var<UInt> sampleRank = k.arg32(plan.sampleRank);
  k.repeat([&] {
    UInt parts = select(attempt == 0, k.arg32(plan.launch.cluster), 1);
    Buffer appended = counters + kAppended + attempt;
    chooseBound(sampleRank);
    filter(parts, appended);
    k.when(
        k.boolean(k.getChip().hasClusters) & (parts > 1),
        [&] { gatherCluster(parts, appended); },
        [&] {
          k.barrier();
          count = appended.load();
        });
    k.when(part == 0, [&] {
      Var<UInt> reached = count;
      k.when(count <= capacity, [&] {
        reached = rankCandidates(counters + kBelowBound + attempt);
      });
      succeeded = (count <= capacity) & (reached >= segment.getKeep());
      k.when(!succeeded, [&] {
        // A sample stands for as many scores as it just did, or as it should.
        UInt each = max(reached / sampleRank, k.arg32(plan.sampleRatio));
        sampleRank = max((segment.getKeep() + 2 * capacity) / 3 / each, 1);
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
               segment.getKeep(), capacity - segment.getKeep());
  forEachRank([&](const UInt &rank) {
    k.when(rank >= low, [&] {
      candidates.store((counters + kRescanned).atomicAdd(1), rank);
    });
  });
  k.barrier();
  count = counters[kRescanned];
}

void BlockKernel::finish() {
  UInt keep = segment.getKeep();
  k.when(count > keep, [&] {
    low = narrow(
        k, histogram, code, [&](auto body) { forEachCandidate(body); }, low,
        high, keep, 0);
  });
  const TopKRow &row = segment.getRow();
  Buffer winners = stage.as(code.getRankType());
  forEachCandidate([&](const UInt &rank) {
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
      segment.getLength() <= capacity,
      [&] {
        k.when(part == 0, [&] {
          loadCandidates(segment.getLength(), [](const UInt &i) { return i; });
        });
      },
      [&] { k.when(!readOnce(), [&] { rescan(); }); });
  k.when(part == 0, [&] { finish(); });
}

void launchBlockTopK(TopKProblem &problem, const Level &level) {
  BlockPlan plan(problem, level);
  problem.host.launch(
      level.input ? "top_k_merge" : "top_k_block", plan.launch,
      [&](Kernel &k) { BlockKernel(problem, k, level, plan).emit(); });
}

} // namespace mlir::pluck::kernels
