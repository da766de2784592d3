//===- ListTiles.cpp - A part of a list, on tensor cores ------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The block gathers the keys and values that ListBlock.cpp has listed, 16 at a
// time and a few tiles ahead. Values that are the start of their keys are not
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

#include "Kernels/Attention/ListBlock.h"

namespace mlir::pluck::kernels {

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
        slice(k.warp() % config.slices),
        block(k, plan, plan.headTiles * kTileRows,
              k.warp() / config.slices * kTileRows, slice, config.columns[1]),
        counter(k.dynamicShared().as(k.getI32Type())),
        keys(counter + kSharedUnit / 4) {}

  void emit();

private:
  UInt getFirstColumn(int array) const { return slice * config.columns[array]; }
  SharedMatrix getMatrix(const UInt &stage, int array) const {
    UInt within =
        k.arg32(select(shared.valuesAreKeys, 0,
                       shared.stages.like(array * config.getMatrixBytes())));
    return {k.dynamicShared() + (k.arg32(shared.stagesAt) +
                                 stage * k.arg32(shared.stageBytes) + within),
            sweep.op.getElementType(), config.getColumns()};
  }

  void startCopies(const UInt &first, const UInt &count, const UInt &stage);
  void addShares(SumTile &scores);
  void addTile(const FactorTile &queries, const UInt &stage, const UInt &left);
  void addKeys(const UInt &count);

  Kernel &k;
  const ListPlan &plan;
  const Sweep &sweep;
  const ListConfig &config;
  const SharedLayout &shared;
  UInt slice;
  ListBlock block;
  Buffer counter, keys;
};
} // namespace

/// Starts the tile of the keys from `first` on, if there are any.
void ListKernel::startCopies(const UInt &first, const UInt &count,
                             const UInt &stage) {
  Int firstRow = block.getReader().getFirstOtherRow(k.i64(0));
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
  for (int half : {0, 1}) {
    Registers<Float> weights(scores[half].size(), scores[half][0].like(0));
    // Wide heads mostly come in large groups, for which the test is a loss.
    bool maySkip = half == 1 && (config.slices == 1 || plan.groupHeads.known());
    k.when(maySkip ? k.flag(plan.groupHeads > kTileRows / 2) : k.boolean(true),
           [&] {
             llvm::copy(block.weigh(half, scores[half], left), weights.begin());
           });
    scores[half].assign(weights.begin(), weights.end());
  }
  addProduct(k, block.getSums(), scores,
             getMatrix(stage, 1).dropColumns(getFirstColumn(1)));
}

void ListKernel::addKeys(const UInt &count) {
  UInt ahead = k.arg32(shared.stages - 1);
  k.loop<UInt>(0, ahead, 1, [&](const UInt &stage) {
    startCopies(stage * kListSlots, count, stage);
    k.commitCopies();
  });
  FactorTile queries = block.loadQueries(getFirstColumn(0), config.columns[0]);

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

void ListKernel::emit() {
  EntryRange part = block.getRange();
  k.loop<Int>(part.begin, part.end, kListRound, [&](const Int &first) {
    UInt count = block.listKeys({first, min(first + kListRound, part.end)},
                                keys, counter);
    k.when(count > 0, [&] { addKeys(count); }, [&] { k.barrier(); });
  });
  block.finish();
}

void ListPlan::launchTiles(const ListConfig &config) const {
  SharedLayout shared(*this, config);
  Launch shape = {countBlocks(headTiles * kTileRows), shared.threads};
  shape.sharedBytes = shared.stagesAt + shared.stages * shared.stageBytes;
  shape.maxThreads = kMostListWarps * kWarpSize;
  // Left to itself, ptxas spills in order to fit more warps.
  shape.residentThreads = shape.maxThreads;
  host.launch("attention_lists", shape,
              [&](Kernel &k) { ListKernel(k, *this, config, shared).emit(); });
}

} // namespace mlir::pluck::kernels
