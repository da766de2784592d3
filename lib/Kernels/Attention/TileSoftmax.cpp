//===- TileSoftmax.cpp - Attention's softmax over tiles -------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// No shared memory.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Attention/TileSoftmax.h"
#include "Builder/Rules/AttentionScores.h"
#include <numbers>

namespace mlir::pluck::kernels {

// Without a cap, the softmax's own factor scales the scores.
TileSoftmax::TileSoftmax(const TileList &list, int columns)
    : list(list), k(list.k), sweep(list.sweep),
      empty(sweep.op.softcap ? k.real(k.getF32Type(), std::numbers::log2e)
                             : getScale(k, sweep, std::numbers::log2e),
            columns / kTileRowLanes) {}

void TileSoftmax::prepare(SumTile &scores, const TileMask &mask,
                          const UInt &firstSlot) const {
  if (std::optional<double> cap = sweep.op.softcap)
    for (Float &score : llvm::concat<Float>(scores[0], scores[1]))
      score = CappedScore(score * getScale(k, sweep), cap).score;
  list.mask(mask, firstSlot, scores, k.real(k.getF32Type(), -INFINITY));
}

SumTile TileSoftmax::weigh(const SumTile &scores) {
  SumTile weights;
  for (int half : {0, 1})
    weights[half] = softmax[half].addSpreadScores(scores[half], kTileRowLanes);
  return weights;
}

void TileSoftmax::finish(const TileList &list) {
  // ptxas would spill in order to load a whole state at once.
  constexpr size_t kPartColumns = 32;
  std::deque<OnlineSoftmax> parts;
  SmallVector<SmallVector<Float>, 4> state;
  for (OnlineSoftmax &row : softmax) {
    row.joinLanes(kTileRowLanes);
    size_t first = 0;
    do
      state.push_back(
          parts.emplace_back(row.slice(first, kPartColumns)).getState());
    while ((first += kPartColumns) < row.getSums().size());
  }
  Pred isWhole = list.join(
      state,
      [&](size_t i) {
        OnlineSoftmax cleared = empty.slice(0, parts[i].getSums().size());
        parts[i] = cleared;
      },
      [&](size_t i, ArrayRef<Float> other) { parts[i].merge(other); });
  k.when(isWhole, [&] {
    SumTile out;
    for (int half : {0, 1}) {
      size_t count = parts.size() / 2;
      std::optional<Float> sink = loadSink(k, sweep.op, list.getOwnRow(half));
      for (size_t i = 0; i < count; ++i)
        llvm::append_range(out[half], parts[half * count + i].getResult(sink));
      if (Value lse = sweep.results[1])
        k.when(list.hasOwnRow(half) & (getTileColumn(k, 0) == 0), [&] {
          k.output(lse).store(list.getOwnRow(half),
                              bitsOf(parts[half * count].getLogSum()));
        });
    }
    list.storeOwn(sweep.results[0], 1, out);
  });
}

} // namespace mlir::pluck::kernels
