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

void TileSoftmax::prepare(SumTile &scores, const TileMask &mask) const {
  if (std::optional<double> cap = sweep.op.softcap)
    for (Float &score : llvm::concat<Float>(scores[0], scores[1]))
      score = CappedScore(score * getScale(k, sweep), cap).score;
  list.mask(mask, k.u32(0), scores, k.real(k.getF32Type(), -INFINITY));
}

SumTile TileSoftmax::weigh(const SumTile &scores) {
  SumTile weights;
  for (int half : {0, 1})
    weights[half] = softmax[half].addSpreadScores(scores[half], kTileRowLanes);
  return weights;
}

void TileSoftmax::finish() {
  SmallVector<Float> state;
  for (OnlineSoftmax &row : softmax) {
    row.joinLanes(kTileRowLanes);
    llvm::append_range(state, row.getState());
  }
  Pred isWhole = list.join(
      state, [&] { softmax.fill(empty); },
      [&](ArrayRef<Float> other) {
        softmax[0].merge(other.take_front(other.size() / 2));
        softmax[1].merge(other.take_back(other.size() / 2));
      });
  k.when(isWhole, [&] {
    SumTile out;
    for (int half : {0, 1}) {
      out[half] =
          softmax[half].getResult(loadSink(k, sweep.op, list.getOwnRow(half)));
      if (Value lse = sweep.results[1])
        k.when(list.hasOwnRow(half) & (getTileColumn(k, 0) == 0), [&] {
          k.output(lse).store(list.getOwnRow(half),
                              bitsOf(softmax[half].getLogSum()));
        });
    }
    list.storeOwn(sweep.results[0], 1, out);
  });
}

} // namespace mlir::pluck::kernels
