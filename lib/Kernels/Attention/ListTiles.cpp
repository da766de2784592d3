//===- ListTiles.cpp - A part of a list, on tensor cores ------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The block's first warp reads the part's indices, and lists the real ones. So
// padding costs only that. The block then gathers those keys and values 16 at a
// time, a few tiles ahead. Values that are the start of their keys are not
// loaded again.
//
// A warp has 16 heads, and one slice of the columns of q and of the result in
// its registers. The warps of those heads add up their shares of the scores in
// shared memory, in a fixed order, and then each runs the same online softmax.
//
// Shared memory: the count and the list of keys, the warps' shares of the
// scores, and a ring of stages that each hold a tile.
//
//===----------------------------------------------------------------------===//

#include "Builder/Rules/AttentionScores.h"
#include "Kernels/Attention/Lists.h"
#include "Kernels/Primitives/OnlineSoftmax.h"
#include <numbers>

namespace mlir::pluck::kernels {

/// The indices that a lane has in flight.
static constexpr int kInFlight = 8;
/// A lane's scores of one head are one unit.
static_assert(kListSlots / kTileRowLanes * sizeof(float) == kSharedUnit);

namespace {
/// Where things are in shared memory, in host values.
struct SharedLayout {
  SharedLayout(const ListPlan &plan, const ListConfig &config)
      : threads(plan.headTiles * config.slices * kWarpSize) {
    const Sweep &sweep = plan.sweep;
    valuesAreKeys = (sweep.widths[1] <= sweep.widths[0]) &
                    plan.host.haveSameRows(sweep.other[0], sweep.other[1]);
    sharesAt = kSharedUnit + 4 * min(plan.partLength, kListRound);
    stagesAt = sharesAt + threads * (config.slices > 1 ? 2 * kSharedUnit : 0);
    stageBytes =
        select(valuesAreKeys, threads.like(1), 2) * config.getMatrixBytes();
    stages =
        min(min((plan.host.getChip().maxSharedBytes - stagesAt) / stageBytes,
                plan.policy.listStages),
            plan.partLength / kListSlots);
  }

  Int threads;
  Pred valuesAreKeys;
  Int sharesAt, stagesAt, stageBytes, stages;
};

class ListKernel {
public:
  ListKernel(Kernel &k, const ListPlan &plan, const ListConfig &config,
             const SharedLayout &shared)
      : k(k), plan(plan), sweep(plan.sweep), config(config), shared(shared),
        place(findPlace(k, plan)),
        reader(k, sweep, place.firstHead, k.getI32Type()),
        slice(k.warp() % config.slices),
        counter(k.dynamicShared().as(k.getI32Type())),
        keys(counter + kSharedUnit / 4),
        empty(k.real(k.getF32Type(), std::numbers::log2e),
              config.columns[1] / kTileRowLanes) {}

  void emit();

private:
  struct Place {
    /// The group's first head, numbered across the batch.
    Int firstHead;
    Int query, part;
    /// The block's first head in its group.
    Int inGroup;
  };
  static Place findPlace(Kernel &k, const ListPlan &plan);

  Int getHeadInGroup(int half) const {
    return place.inGroup +
           (k.warp() / config.slices * kTileRows + getTileRow(k, half))
               .to<Int>(64);
  }
  Pred hasRow(int half) const {
    return getHeadInGroup(half) < k.arg(plan.groupHeads);
  }
  /// Numbered across all heads.
  Int getRow(int half) const {
    return reader.getOwnRow(place.query) +
           getHeadInGroup(half) * k.arg(sweep.rows);
  }
  UInt getFirstColumn(int array) const { return slice * config.columns[array]; }
  /// The columns of an array from the warp's first on. There may be none.
  Int getColumnsLeft(int array) const {
    return Int(k.arg32(sweep.widths[array]) - getFirstColumn(array));
  }
  SharedMatrix getMatrix(const UInt &stage, int array) const {
    UInt within =
        k.arg32(select(shared.valuesAreKeys, 0,
                       shared.stages.like(array * config.getMatrixBytes())));
    return {k.dynamicShared() + (k.arg32(shared.stagesAt) +
                                 stage * k.arg32(shared.stageBytes) + within),
            sweep.op.getElementType(), config.getColumns()};
  }

  UInt listKeys(const EntryRange &range);
  void startCopies(const UInt &first, const UInt &count, const UInt &stage);
  void addShares(SumTile &scores);
  void addTile(const FactorTile &queries, const UInt &stage, const UInt &left);
  void addKeys(const UInt &count);
  void writeResults(int half);
  void writeState(int half);

  Kernel &k;
  const ListPlan &plan;
  const Sweep &sweep;
  const ListConfig &config;
  const SharedLayout &shared;
  Place place;
  HeadReader reader;
  UInt slice;
  Buffer counter, keys;
  OnlineSoftmax empty;
  std::array<OnlineSoftmax, 2> softmax = {empty, empty};
};
} // namespace

/// The blocks that read the same keys are neighbours.
ListKernel::Place ListKernel::findPlace(Kernel &k, const ListPlan &plan) {
  Division heads = k.divide(k.block(), plan.partBlocks);
  Division part = k.divide(heads.quotient, plan.parts);
  Division query = k.divide(part.quotient, plan.sweep.rows);
  return {Int(query.quotient) * k.arg(plan.groupHeads), Int(query.remainder),
          Int(part.remainder),
          Int(heads.remainder) * k.arg(plan.headTiles * kTileRows)};
}

/// Lists the keys that these entries name, in order, and gives their number.
UInt ListKernel::listKeys(const EntryRange &range) {
  k.when(k.warp() == 0, [&] {
    Var<UInt> count = k.u32(0);
    k.loop<Int>(
        range.begin, range.end, kInFlight * kWarpSize, [&](const Int &first) {
          auto getEntry = [&](int i) {
            return first + k.lane().to<Int>(64) + i * kWarpSize;
          };
          SmallVector<UInt> stored;
          for (int i = 0; i < kInFlight; ++i)
            stored.push_back(
                reader.loadColumn(getEntry(i), getEntry(i) < range.end));
          for (int i = 0; i < kInFlight; ++i)
            k.when(anyLane(stored[i] != -1), [&] {
              Int key = reader.checkColumn(stored[i], getEntry(i));
              UInt votes = ballot(key >= 0);
              k.when(key >= 0, [&] {
                keys.store(count + ballotRank(k, votes), UInt(key));
              });
              count += countOnes(votes);
            });
        });
    k.when(k.lane() == 0, [&] { counter.store(count); });
  });
  k.barrier();
  return counter.load();
}

/// Starts the tile of the keys from `first` on, if there are any.
void ListKernel::startCopies(const UInt &first, const UInt &count,
                             const UInt &stage) {
  Int firstRow = reader.getFirstOtherRow(k.i64(0));
  k.loop<UInt>(
      k.thread() / kRowCopyLanes, select(first < count, k.u32(kListSlots), 0),
      k.threads() / kRowCopyLanes, [&](const UInt &slot) {
        Int key = keys[min(first + slot, count - 1)].to<Int>(64);
        for (int array : {0, 1})
          k.when(k.boolean(array == 0) | !k.flag(shared.valuesAreKeys), [&] {
            Value source = sweep.other[array];
            Buffer rows = k.locateRow(k.input(source), source, firstRow);
            Int offset = key * k.arg(sweep.getOtherStride(plan.host, array));
            auto copy = [&](const UInt &width) {
              getMatrix(stage, array)
                  .dropRows(slot)
                  .startRowCopy(k, rows, offset, width, first + slot < count);
            };
            // A head that fills the columns needs no test of each.
            k.when(
                k.flag(sweep.widths[array] == config.getColumns()),
                [&] { copy(k.u32(config.getColumns())); },
                [&] { copy(k.arg32(sweep.widths[array])); });
          });
      });
}

/// Turns each slice's share of the scores into the sum of all.
void ListKernel::addShares(SumTile &scores) {
  Buffer shares =
      (k.dynamicShared() + k.arg32(shared.sharesAt)).asUnits(kSharedUnit) +
      k.lane();
  auto locate = [&](const UInt &warp, int half) {
    return shares + (2 * warp + half) * kWarpSize;
  };
  for (int half : {0, 1})
    locate(k.warp(), half)
        .store(pack(llvm::map_to_vector(scores[half], bitsOf)));
  k.barrier();
  for (int half : {0, 1})
    for (int other = 0; other < config.slices; ++other)
      for (auto [score, bits] : llvm::zip_equal(
               scores[half],
               unpack(locate(k.warp() - slice + other, half).load(), 32))) {
        Float share = floatFromBits(bits, score.type());
        score = other == 0 ? share : score + share;
      }
}

/// The first `left` slots of the tile have keys.
void ListKernel::addTile(const FactorTile &queries, const UInt &stage,
                         const UInt &left) {
  SumTile scores = multiplyAddTransposed(
      k, queries, getMatrix(stage, 0).dropColumns(getFirstColumn(0)),
      makeZeroTile(k, kListSlots));
  if (config.slices > 1)
    addShares(scores);
  Float scale = getScale(k, sweep);
  for (int half : {0, 1}) {
    Registers<Float> weights(scores[half].size(), scale.like(0));
    k.when(
        k.flag(plan.groupHeads > half * kTileRows / 2) | k.boolean(half == 0),
        [&] {
          for (auto [i, score] : llvm::enumerate(scores[half]))
            score =
                select(getTileColumn(k, static_cast<int>(i / 2)) + i % 2 < left,
                       CappedScore(score * scale, sweep.op.softcap).score,
                       k.real(score.type(), -INFINITY));
          llvm::copy(softmax[half].addSpreadScores(scores[half], kTileRowLanes),
                     weights.begin());
        });
    scores[half].assign(weights.begin(), weights.end());
  }
  addProduct(k, {&softmax[0].getSums(), &softmax[1].getSums()}, scores,
             getMatrix(stage, 1).dropColumns(getFirstColumn(1)));
}

void ListKernel::addKeys(const UInt &count) {
  UInt ahead = k.arg32(shared.stages - 1);
  k.loop<UInt>(0, ahead, 1, [&](const UInt &stage) {
    startCopies(stage * kListSlots, count, stage);
    k.commitCopies();
  });
  FactorTile queries;
  Value q = sweep.own[0];
  for (int half : {0, 1})
    queries[half] = loadTileRow(
        k,
        [&] {
          return k.locateRow(k.input(q), q, getRow(half)) + getFirstColumn(0);
        },
        getColumnsLeft(0), config.columns[0], hasRow(half));

  Var<UInt> stage = k.u32(0), spare = ahead;
  k.loop<UInt>(0, count, kListSlots, [&](const UInt &first) {
    startCopies(first + ahead * kListSlots, count, spare);
    // The instruction takes only a literal.
    for (int spared = 0; spared < plan.policy.listStages; ++spared)
      k.when(ahead == spared, [&] { k.awaitCopies(spared); });
    k.barrier();
    addTile(queries, stage, count - first);
    k.barrier();
    spare = stage;
    stage = select(stage == ahead, 0, stage + 1);
  });
}

void ListKernel::writeResults(int half) {
  Value out = sweep.results[0];
  SmallVector<Float> row =
      softmax[half].getResult(loadSink(k, sweep.op, getRow(half)));
  storeTileRow(
      k, k.locateRow(k.output(out), out, getRow(half)) + getFirstColumn(1),
      getColumnsLeft(1), roundTile({row}, sweep.op.getElementType())[0]);
  if (Value lse = sweep.results[1])
    k.when((slice == 0) & (getTileColumn(k, 0) == 0), [&] {
      k.output(lse).store(getRow(half), bitsOf(softmax[half].getLogSum()));
    });
}

void ListKernel::writeState(int half) {
  SmallVector<Float> state = softmax[half].getState();
  SmallVector<UInt> pairs;
  for (size_t i = 0; i < state.size(); i += 2)
    pairs.push_back(pack({bitsOf(state[i]), bitsOf(state[i + 1])}));
  k.when((slice == 0) & (getTileColumn(k, 0) == 0), [&] {
    plan.locateTotals(k, k.output(plan.totals), getRow(half), place.part)
        .store(pairs.front());
  });
  k.when(!(state[1] == 0), [&] {
    storeTileRow(
        k,
        plan.locateSums(k, k.output(plan.sums), getRow(half), place.part) +
            getFirstColumn(1),
        getColumnsLeft(1), ArrayRef(pairs).drop_front());
  });
}

void ListKernel::emit() {
  EntryRange list = reader.getRange(place.query);
  Int begin = list.begin + place.part * k.arg(plan.partLength);
  Int end = min(begin + k.arg(plan.partLength), list.end);
  k.loop<Int>(begin, end, kListRound, [&](const Int &first) {
    UInt count = listKeys({first, min(first + kListRound, end)});
    k.when(count > 0, [&] { addKeys(count); }, [&] { k.barrier(); });
  });
  for (int half : {0, 1}) {
    softmax[half].joinLanes(kTileRowLanes);
    k.when(hasRow(half), [&] {
      k.when(
          plan.totals ? k.flag(plan.parts > 1) : k.boolean(false),
          [&] { writeState(half); }, [&] { writeResults(half); });
    });
  }
}

void ListPlan::launchTiles(const ListConfig &config) const {
  SharedLayout shared(*this, config);
  Launch shape = {blocks, shared.threads};
  shape.sharedBytes = shared.stagesAt + shared.stages * shared.stageBytes;
  shape.maxThreads = kMostListWarps * kWarpSize;
  // Left to itself, ptxas spills in order to fit more warps.
  shape.residentThreads = shape.maxThreads;
  host.launch("attention_lists", shape,
              [&](Kernel &k) { ListKernel(k, *this, config, shared).emit(); });
}

} // namespace mlir::pluck::kernels
