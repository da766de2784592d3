//===- ListBlock.cpp - A block's part of a list ---------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The block's first warp reads the part's indices, and lists the real ones. So
// padding costs only that.
//
// No shared memory of its own.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Attention/ListBlock.h"
#include "Builder/Rules/AttentionScores.h"
#include "Kernels/Primitives/Warp.h"
#include <numbers>

namespace mlir::pluck::kernels {

/// The indices that a lane has in flight.
static constexpr int kInFlight = 8;

/// The blocks that read the same keys are neighbours.
ListBlock::Place ListBlock::findPlace(const UInt &block) const {
  Division bundle = k.divide(block, ceilDiv(plan.groupHeads, heads));
  Division part = k.divide(bundle.quotient, plan.parts);
  Division query = k.divide(part.quotient, plan.sweep.rows);
  return {Int(query.quotient) * k.arg(plan.groupHeads), Int(query.remainder),
          Int(part.remainder), Int(bundle.remainder) * k.arg(heads)};
}

ListBlock::ListBlock(Kernel &k, const ListPlan &plan, const Int &heads,
                     const UInt &firstHead, const UInt &slice, int columns)
    : k(k), plan(plan), sweep(plan.sweep), heads(heads),
      place(findPlace(k.block())),
      reader(k, sweep, place.firstHead, k.getI32Type()), firstHead(firstHead),
      firstColumn(slice * columns),
      empty(k.real(k.getF32Type(), std::numbers::log2e),
            columns / kTileRowLanes) {}

EntryRange ListBlock::getRange() const {
  EntryRange list = reader.getRange(place.query);
  Int begin = list.begin + place.part * k.arg(plan.partLength);
  return {begin, min(begin + k.arg(plan.partLength), list.end)};
}

UInt ListBlock::listKeys(const EntryRange &range, const Buffer &keys,
                         const Buffer &counter) const {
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

FactorTile ListBlock::loadQueries(const UInt &first, int count) const {
  FactorTile queries;
  Value q = sweep.own[0];
  for (int half : {0, 1}) {
    UInt row = getTileRow(k, half);
    queries[half] = loadTileRow(
        k, [&] { return k.locateRow(k.input(q), q, getRow(row)) + first; },
        Int(k.arg32(sweep.widths[0]) - first), count, hasRow(row));
  }
  return queries;
}

SmallVector<Float> ListBlock::weigh(int half, ArrayRef<Float> scores,
                                    const UInt &left) {
  Registers<Float> kept;
  for (const Float &score : scores)
    kept.emplace_back(
        CappedScore(score * getScale(k, sweep), sweep.op.softcap).score);
  k.when(left < kTileRowLanes * scores.size(), [&] {
    for (auto [i, score] : llvm::enumerate(kept))
      score = select(getTileColumn(k, static_cast<int>(i / 2)) + i % 2 < left,
                     score, k.real(score.type(), -INFINITY));
  });
  return softmax[half].addSpreadScores(llvm::to_vector_of<Float>(kept),
                                       kTileRowLanes);
}

void ListBlock::writeResults(int half, const Int &number) {
  Value out = sweep.results[0];
  SmallVector<Float> row =
      softmax[half].getResult(loadSink(k, sweep.op, number));
  storeTileRow(k, k.locateRow(k.output(out), out, number) + firstColumn,
               getColumnsLeft(),
               roundTile({row}, sweep.op.getElementType())[0]);
  if (Value lse = sweep.results[1])
    k.when((firstColumn == 0) & (getTileColumn(k, 0) == 0), [&] {
      k.output(lse).store(number, bitsOf(softmax[half].getLogSum()));
    });
}

void ListBlock::writeState(int half, const Int &number) {
  SmallVector<Float> state = softmax[half].getState();
  SmallVector<UInt> pairs;
  for (size_t i = 0; i < state.size(); i += 2)
    pairs.push_back(pack({bitsOf(state[i]), bitsOf(state[i + 1])}));
  k.when((firstColumn == 0) & (getTileColumn(k, 0) == 0), [&] {
    plan.locateTotals(k, k.output(plan.totals), number, place.part)
        .store(pairs.front());
  });
  k.when(!(state[1] == 0), [&] {
    storeTileRow(k,
                 plan.locateSums(k, k.output(plan.sums), number, place.part) +
                     firstColumn,
                 getColumnsLeft(), ArrayRef(pairs).drop_front());
  });
}

void ListBlock::finish() {
  for (int half : {0, 1}) {
    softmax[half].joinLanes(kTileRowLanes);
    UInt row = getTileRow(k, half);
    k.when(hasRow(row), [&] {
      k.when(
          plan.totals ? k.flag(plan.parts > 1) : k.boolean(false),
          [&] { writeState(half, getRow(row)); },
          [&] { writeResults(half, getRow(row)); });
    });
  }
}

} // namespace mlir::pluck::kernels
