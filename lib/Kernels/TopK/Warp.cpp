//===- Warp.cpp - Top-k of rows that fit a warp's registers ---------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The k-th best of the lanes' own best scores is a bound that at least k scores
// reach, and seldom many more. The lanes list the scores that reach it, and the
// warp sorts the list 32 at a time, keeping the best. A list of any length
// fits, so ties cost only further rounds.
//
// Shared memory, for each warp: the staged row, and the list of 16-bit
// positions.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Collectives/Warp.h"
#include "Kernels/TopK/Regimes.h"
#include "Kernels/TopK/Tile.h"

namespace mlir::pluck::kernels {

static constexpr int kThreads = 128;
static constexpr int kWarps = kThreads / kWarpSize;

namespace {
class WarpKernel {
public:
  WarpKernel(TopKProblem &problem, Kernel &k, const Tile &tile)
      : problem(problem), k(k), tile(tile), row(problem, k, k.globalWarp()),
        code(row.getCode()), keep(k.arg32(problem.k)) {
    UInt mine = k.warp() * tile.getElements();
    staged = k.shared(k.getIntegerType(tile.elementBits),
                      kWarps * tile.getElements()) +
             mine;
    list = k.shared(k.getI16Type(), kWarps * tile.getElements()) + mine;
  }

  void emit();

private:
  SmallVector<UInt> load();
  UInt findBound(ArrayRef<UInt> data);
  UInt listHits(const UInt &hits);
  UInt selectFromList(const UInt &count);

  TopKProblem &problem;
  Kernel &k;
  Tile tile;
  TopKRow row;
  const RankCode &code;
  UInt keep;
  Buffer staged, list;
};
} // namespace

/// Loads and stages the row, with the worst score after its end.
SmallVector<UInt> WarpKernel::load() {
  UInt length = row.getLength();
  SmallVector<UInt> filler(tile.unitElements, code.getWorstScore());
  Registers<UInt> data(tile.units, pack(filler));
  Pred inUnits =
      k.boolean(!problem.isStrided) & (length % tile.unitElements == 0) &
      (row.getScores().getAddress().to(32) % tile.getUnitBytes() == 0);
  k.when(
      inUnits,
      [&] {
        Buffer units = row.getScores().asUnits(tile.getUnitBytes()) + k.lane();
        for (int i = 0; i < tile.units; ++i) {
          UInt position = (k.lane() + i * kWarpSize) * tile.unitElements;
          k.when((length >= (i + 1) * kWarpSize * tile.unitElements) |
                     (position < length),
                 [&] {
                   data[i] = row.finishLoad(units[i * kWarpSize], position);
                 });
        }
        tile.stage(k, staged, SmallVector<UInt>(data.begin(), data.end()));
      },
      [&] {
        Registers<UInt> scores(tile.units * tile.unitElements, filler.front());
        for (auto [i, score] : llvm::enumerate(scores)) {
          UInt position = k.lane() + i * kWarpSize;
          k.when(position < length,
                 [&, &score = score] { score = row.loadScore(position); });
        }
        for (auto [i, score] : llvm::enumerate(scores))
          (staged + k.lane()).store(int64_t(i) * kWarpSize, score);
        k.syncWarp();
        for (int i = 0; i < tile.units; ++i)
          data[i] =
              (staged.asUnits(tile.getUnitBytes()) + k.lane())[i * kWarpSize];
      });
  return {data.begin(), data.end()};
}

UInt WarpKernel::findBound(ArrayRef<UInt> data) {
  // The top word of a key is enough for a bound. Equal words leave in one
  // round, which can only lower it.
  UInt key = code.getKey(code.getBest(tile.getElements(data)));
  unsigned dropped = key.width() - 32;
  Var<UInt> word = (key >> dropped).to(32);
  Var<UInt> best = warpReduceMax(word);
  auto round = [&](const UInt &) {
    word = select(word == best, 0, word);
    best = warpReduceMax(word);
  };
  if (std::optional<int64_t> rounds = keep.known())
    for (int64_t i = 1; i < *rounds; ++i)
      round(i);
  else
    k.loop<UInt>(1, keep, 1, round);
  return code.getScore(best.to(key.type()) << dropped);
}

/// Lists the hits lane by lane, and gives their number.
UInt WarpKernel::listHits(const UInt &hits) {
  UInt end = warpInclusiveSum(k, countOnes(hits));
  k.when(hits != 0, [&] {
    Var<UInt> slot = end;
    tile.forEachHit(k, hits, [&](const UInt &position) {
      slot -= 1;
      list.store(slot, position.to(16));
    });
  });
  k.syncWarp();
  return shuffle(end, kWarpSize - 1);
}

/// The best ranks in the list, sorted across the lanes.
UInt WarpKernel::selectFromList(const UInt &count) {
  auto readBatch = [&](const UInt &first) {
    Var<UInt> rank = k.constant<UInt>(code.getRankType(), 0);
    UInt i = first + k.lane();
    k.when(i < count, [&] {
      // The end that wins ties comes first, so that later batches change
      // nothing.
      UInt position = list[code.prefersLast() ? count - 1 - i : i].to(32);
      rank = code.getRank(staged[position], position);
      if (row.getLength().known() != tile.getElements())
        rank = select(position < row.getLength(), rank, 0);
    });
    return UInt(rank);
  };
  // Half a warp sorts in 10 steps rather than 15, and the rest holds zeros
  // then.
  UInt width = select(count <= kWarpSize / 2, k.u32(kWarpSize / 2), kWarpSize);
  Var<UInt> best = warpBitonicSort(k, readBatch(k.u32(0)), width);
  k.loop<UInt>(kWarpSize, count, kWarpSize, [&](const UInt &first) {
    UInt rank = readBatch(first);
    k.when(anyLane(rank > shuffle(best, keep - 1)), [&] {
      best = warpMergeLargest(k, best, warpBitonicSort(k, rank, kWarpSize));
    });
  });
  return best;
}

void WarpKernel::emit() {
  SmallVector<UInt> data = load();
  UInt bound = findBound(data);
  UInt hits = tile.findScores(data, code, bound);
  UInt rank = selectFromList(listHits(hits));
  Pred isListed = k.lane() < keep;
  if (problem.op.getOrder() == Order::Index)
    rank = row.fromListOrder(
        warpBitonicSort(k, row.toListOrder(select(isListed, rank, 0)),
                        k.arg32(ceilPowerOfTwo(problem.k))));
  k.when(isListed, [&] { row.write(k.lane(), rank); });
}

void launchWarpTopK(TopKProblem &problem, int perLane) {
  int unitElements = std::min(perLane, 16 / problem.elementBytes);
  Tile tile = {unitElements, perLane / unitElements,
               static_cast<unsigned>(problem.elementBytes * 8),
               problem.comparesPairs};
  problem.host.launch("top_k_warp", {ceilDiv(problem.rows, kWarps), kThreads},
                      [&](Kernel &k) {
                        k.when(k.boolean((problem.rows % kWarps).known() == 0) |
                                   (Int(k.globalWarp()) < k.arg(problem.rows)),
                               [&] { WarpKernel(problem, k, tile).emit(); });
                      });
}

} // namespace mlir::pluck::kernels
