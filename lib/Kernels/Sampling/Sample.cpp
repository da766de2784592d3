//===- Sample.cpp - Drawing a token from each row -------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Every filter keeps the logits from some value on, so the kernel only has to
// find one key: the *floor*. `min_p` gives it at once. `top_k` and then `top_p`
// raise it, each by a selection that counts or weighs entries from the top.
//
// The first pass keeps the largest logits in shared memory. If the floor lies
// among them, as it does for a small k, they are all that the rest needs.
// Otherwise the row is read again, with a bracket of keys that should hold the
// cut. That is usually the last pass. If the cut lies outside the bracket, or
// the bracket's entries do not fit, the next bracket is sure to hold it, and
// each one after that is 1024 times narrower. A guess thus decides the cost,
// and never the token.
//
// The kept weights are summed for each stretch of the row. That finds the
// token's stretch, which the block reads once more and scans.
//
// A row has a block or a cluster. All blocks take the passes, and the first
// decides between them.
//
// Shared memory: see Passes.cpp and Survey.cpp.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Emitters.h"
#include "Kernels/Sampling/Passes.h"
#include <cmath>

namespace mlir::pluck::kernels {

// What a pass is for.
static constexpr int kNothing = 0, kKth = 1, kNucleus = 2, kSums = 3,
                     kFinished = 4;

namespace {
class SampleKernel {
public:
  explicit SampleKernel(Passes &passes)
      : k(passes.k), row(passes.row), code(row.code), passes(passes),
        tally(passes.tally), list(passes.list), weights(row, passes.peak),
        floor(max(
            row.getKeyFrom(row.rule.getLeastLogit(row.getLogit(passes.peak))),
            row.lowestKey)),
        needsKth(row.rule.topK > 0), needsNucleus(row.rule.topP < 1),
        nucleusWeight(UInt(k.i64(0))), goal(k.u32(kNothing)), nextLow(floor),
        nextHigh(floor), nextFloor(floor) {}

  void emit();

private:
  /// One filter's selection: the cut is where the amounts from the top reach
  /// `need`.
  struct Search {
    int goal;
    UInt need, above, inside;
    /// Whether those are known.
    Pred isMeasured;
  };

  UInt weighRank(const UInt &rank) const {
    return weights.weighKey(code.upperHalf(rank));
  }
  UInt weighCandidates();
  Pred settle(const Search &search);
  void chooseBracket(const Search &search);
  void guessBracket(int wanted);
  void searchKth();
  void searchNucleus();
  void decide();
  void draw();
  void findToken(const UInt &stretch, const UInt &need);
  void write(unsigned result, const UInt &bits);
  void tellCluster();

  Kernel &k;
  const SampleRow &row;
  const RankCode &code;
  Passes &passes;
  const Tally &tally;
  CandidateList &list;
  Weights weights;
  Var<UInt> floor;
  Var<Pred> needsKth, needsNucleus;
  /// What `top_p` is to keep, or 0 until the total is known.
  Var<UInt> nucleusWeight;
  /// What the last pass was for, until `decide` sets it and the bracket for the
  /// next.
  Var<UInt> goal, nextLow, nextHigh;
  /// The next pass can skip the logits below this.
  Var<UInt> nextFloor;
};
} // namespace

/// The weight of the candidates from the floor on.
UInt SampleKernel::weighCandidates() {
  Var<UInt> sum = UInt(k.i64(0));
  list.forEach([&](const UInt &rank) {
    k.when(code.upperHalf(rank) >= floor, [&] { sum += weighRank(rank); });
  });
  return blockReduce(k, Reduced{sum, warpReduceSum}).front();
}

/// Raises the floor to the cut, if the last pass shows it. If not, plans the
/// next.
Pred SampleKernel::settle(const Search &search) {
  Pred isInside = search.isMeasured & (search.need > search.above) &
                  (search.need - search.above <= search.inside);
  Pred isSettled = isInside & (tally.isHeld | (tally.least == tally.most));
  k.when(
      isSettled,
      [&] {
        Var<UInt> cut = tally.least;
        k.when(tally.isHeld, [&] {
          UInt low = code.join(
              max(tally.least, search.goal == kKth ? tally.least : floor),
              tally.low.like(0));
          UInt high = code.join(tally.most, code.getMaxTie()),
               need = search.need - search.above;
          auto ranks = [&](auto body) { list.forEach(body); };
          if (search.goal == kKth) {
            cut = narrowToKey(k, passes.counts, code, ranks, low, high, need);
            return;
          }
          passes.zoom.clear();
          k.barrier();
          cut = narrowToKey(k, passes.zoom, code, ranks, low, high, need,
                            [&](const UInt &rank) { return weighRank(rank); });
        });
        floor = max(floor, cut);
      },
      [&] { chooseBracket(search); });
  return isSettled;
}

void SampleKernel::chooseBracket(const Search &search) {
  Pred isAbove = search.need <= search.above;
  Pred isBelow = search.need > search.above + search.inside;
  nextLow = select(isBelow | !search.isMeasured, floor,
                   max(floor, select(isAbove, tally.high + 1, tally.least)));
  nextHigh =
      select(isAbove | !search.isMeasured, passes.peak,
             min(passes.peak, select(isBelow, tally.low - 1, tally.most)));
  k.when(
      goal != search.goal, [&] { guessBracket(search.goal); },
      [&] {
        k.when(!isAbove & !isBelow, [&] {
          passes.zoom.addOtherBlocks(row.blocks);
          UInt bin = passes.zoom
                         .findBin((search.need - search.above).to(64),
                                  [](const BinChoice &choice) {
                                    return SmallVector<UInt>{choice.bin};
                                  })
                         .front();
          UInt shift = passes.getZoomShift();
          UInt first = tally.low + (bin.to(shift.type()) << shift);
          nextLow = max(nextLow, first);
          nextHigh = first + min(nextHigh - first, (1 << shift) - 1);
        });
      });
  goal = search.goal;
}

/// Narrows the first bracket of a search to where its cut is likely.
void SampleKernel::guessBracket(int wanted) {
  Var<UInt> low = nextLow, high = nextHigh;
  k.when(
      passes.isSurveyed,
      [&] {
        KeyRange guess = wanted == kKth
                             ? passes.survey->findKth(passes.peak)
                             : passes.survey->findNucleus(
                                   weights, floor, passes.peak, passes.zoom);
        low = max(low, guess.low);
        high = min(high, guess.high);
      },
      [&] {
        if (wanted == kKth)
          low = select(passes.skippedTies & (high < tally.low), high, low);
      });
  nextLow = select(low <= high, low, nextLow);
  nextHigh = select(low <= high, high, nextHigh);
}

void SampleKernel::searchKth() {
  const UInt &topK = row.rule.topK;
  k.when((tally.low <= floor) & (tally.above + tally.inside <= topK),
         [&] { needsKth = k.boolean(false); },
         [&] {
           needsKth = !settle(
               {kKth, topK, tally.above, tally.inside, k.boolean(true)});
         });
}

void SampleKernel::searchNucleus() {
  // The floor has risen since the pass only if it is now in the bracket.
  Pred hasBelow = floor < tally.low;
  Pred isMeasured = tally.isWeighed | (tally.isHeld & !hasBelow);
  Var<UInt> inside = tally.insideWeight;
  k.when(tally.isHeld & !hasBelow, [&] { inside = weighCandidates(); });
  UInt above = tally.reachedWeight - tally.insideWeight;
  UInt total = select(hasBelow, tally.keptWeight, above + inside);
  nucleusWeight = select(isMeasured & (nucleusWeight == 0),
                         row.rule.getNucleusWeight(total), nucleusWeight);
  needsNucleus = !settle({kNucleus, nucleusWeight, above, inside, isMeasured});
}

void SampleKernel::decide() {
  if (row.plan.op.getTopK())
    k.when(needsKth, [&] { searchKth(); });
  if (row.plan.op.getTopP())
    k.when(needsNucleus & !needsKth, [&] { searchNucleus(); });
  k.when(!needsKth & !needsNucleus, [&] {
    // The candidates can correct the sums, which are from the bracket's low end
    // on.
    Pred hasSums = (floor >= tally.low) &
                   (tally.isHeld | (tally.isWeighed & (floor <= tally.least)));
    goal = select(hasSums, k.u32(kFinished), kSums);
    nextLow = nextHigh = floor;
  });
  nextFloor = select((goal == kNucleus) & (nucleusWeight == 0), floor, nextLow);
}

void SampleKernel::write(unsigned result, const UInt &bits) {
  ValueRange outputs = row.plan.problem.dispatch.getOutputs();
  if (result >= outputs.size())
    return;
  Buffer to = k.output(outputs[result]);
  to.store(row.number, Int(bits).to<UInt>(to.getElementType()));
}

void SampleKernel::draw() {
  int tileElements = row.plan.tile.getElements();
  k.when(tally.isWeighed, [&] { passes.stretches.addOtherBlocks(row.blocks); });
  Var<UInt> change = UInt(k.i64(0)),
            least = select(floor <= tally.least, tally.leastReached,
                           row.highestKey);
  k.when(tally.isHeld, [&] {
    list.forEach([&](const UInt &rank) {
      UInt key = code.upperHalf(rank);
      least = select(key >= floor, min(least, key), least);
      // A later pass has added all candidates, and the first none.
      k.when((key >= floor) ^ tally.isWeighed, [&] {
        UInt weight =
            select(tally.isWeighed, 0 - weighRank(rank), weighRank(rank));
        UInt tile = (code.getPosition(rank) - row.getTileStart(k.u32(0))) /
                    tileElements;
        passes.stretches.add(passes.getStretch(tile), weight);
        change += weight;
      });
    });
  });
  SmallVector<UInt> all =
      blockReduce(k, {{change, warpReduceSum}, {~least, warpReduceMax}});
  k.when(k.thread() == 0, [&] { write(1, code.getScore(~all[1])); });
  SmallVector<UInt> found = inFirstWarp(k, [&]() -> SmallVector<UInt> {
    UInt need = row.rule.getDrawnWeight(tally.reachedWeight + all[0]);
    BinChoice choice =
        warpFindBin(k, passes.stretches.getCounts(), kNarrowBins, need);
    return {choice.bin, need - choice.above};
  });
  findToken(found[0], found[1]);
}

/// Writes the position at which the stretch's running sum reaches `need`.
void SampleKernel::findToken(const UInt &stretch, const UInt &need) {
  // With a few neighbours for each thread, one round of the scan takes a tile.
  constexpr int kNeighbours = 4;
  UInt first = row.getTileStart(passes.getFirstTile(stretch));
  UInt count = row.getTileStart(passes.getFirstTile(stretch - 1)) - first;
  Float floorLogit = row.getLogit(floor);
  Registers<UInt> sums(kNeighbours, need.like(0));
  blockExclusiveScan(
      k, count / kNeighbours, need.type(),
      [&](const UInt &i) {
        UInt sum = need.like(0);
        for (int j = 0; j < kNeighbours; ++j) {
          UInt position = first + i * kNeighbours + j;
          Float x = row.toLogit(row.segment.load(min(position, row.size - 1)));
          sum += select((position < row.size) & (x >= floorLogit),
                        weights.weigh(x), 0);
          sums[j] = sum;
        }
        return sum;
      },
      std::plus<UInt>(),
      [&](const UInt &i, const UInt &before, const UInt &weight) {
        k.when((before < need) & (before + weight >= need), [&] {
          UInt token = first + i * kNeighbours;
          for (const UInt &sum : sums)
            token += (before + sum < need).to<UInt>(32);
          write(0, token);
        });
      });
}

/// The first block hands its decision to the others, which stay until then so
/// that it can read their shared memory.
void SampleKernel::tellCluster() {
  Var<UInt> *told[] = {&goal, &nextFloor, &nextLow, &nextHigh};
  SmallVector<Buffer> slots;
  for (Var<UInt> *value : told)
    slots.push_back(k.shared(value->type(), 1));
  k.when((list.part == 0) & (k.thread() < row.blocks), [&] {
    for (auto [slot, value] : llvm::zip(slots, told))
      k.inBlock(slot, k.thread()).store(*value);
  });
  k.clusterArrive();
  k.clusterWait();
  for (auto [slot, value] : llvm::zip(slots, told))
    *value = slot.load();
}

void SampleKernel::emit() {
  Pred isFirst = list.part == 0;
  k.when(passes.peak < row.lowestKey, [&] {
    goal = kFinished;
    k.when(isFirst & (k.thread() == 0), [&] {
      write(0, k.u32(-1));
      write(1, code.getWorstScore());
      k.reportFault(k.boolean(true), SampleOp::EmptyRow,
                    row.number * row.size.to<Int>(64),
                    toFaultValue(k.real(row.type, -INFINITY)));
    });
  });
  k.when(isFirst & passes.isSurveyed, [&] {
    // Of candidates that did not fit, only the least and the largest are known.
    Var<UInt> weight = (list.count - 1).to(64) * weights.weighKey(tally.low) +
                       weights.weighKey(passes.peak);
    k.when(tally.isHeld, [&] { weight = weighCandidates(); });
    passes.survey->finish(list.count, weight);
  });
  k.whileLoop(
      [&] {
        k.when(isFirst & (goal != kFinished), [&] {
          k.withoutHoisting([&] {
            decide();
            k.when(goal == kFinished, [&] { draw(); });
          });
        });
        k.when(k.boolean(k.getChip().hasClusters) & (row.blocks > 1),
               [&] { tellCluster(); });
        return goal != kFinished;
      },
      [&] {
        k.barrier();
        k.withoutHoisting([&] {
          passes.readAgain(weights, {nextLow, nextHigh}, nextFloor,
                           goal != kKth);
        });
      });
}

template <>
void emit<SampleOp>(Host &host, DispatchOp dispatch) {
  SamplePlan plan(host, dispatch);
  host.launch("sample", plan.launch, [&](Kernel &k) {
    SampleRow row(plan, k);
    Passes passes(row);
    passes.readFirst();
    SampleKernel(passes).emit();
  });
}

} // namespace mlir::pluck::kernels
