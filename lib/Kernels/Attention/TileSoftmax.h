//===- TileSoftmax.h - Attention's softmax over tiles ---------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_ATTENTION_TILESOFTMAX_H
#define PLUCK_LIB_KERNELS_ATTENTION_TILESOFTMAX_H

#include "Kernels/Attention/TileList.h"
#include "Kernels/Primitives/OnlineSoftmax.h"

namespace mlir::pluck::kernels {

/// The online softmax of a warp's 16 queries, for `mma` and `wgmma` alike.
class TileSoftmax {
public:
  TileSoftmax(const TileList &list, int columns);

  /// Caps and masks the scores of a tile's slots from `firstSlot` on.
  void prepare(SumTile &scores, const TileMask &mask,
               const UInt &firstSlot) const;
  /// Takes those in, and gives the weights of the tile's values.
  SumTile weigh(const SumTile &scores);
  CarriedTile getSums() {
    return {&softmax[0].getSums(), &softmax[1].getSums()};
  }
  /// Joins the pieces of the list, and writes the results.
  void finish() {
    list.atEnd([&](const TileList &own) { finish(own); });
  }

private:
  void finish(const TileList &list);

  const TileList &list;
  Kernel &k;
  const Sweep &sweep;
  OnlineSoftmax empty;
  std::array<OnlineSoftmax, 2> softmax = {empty, empty};
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_ATTENTION_TILESOFTMAX_H
