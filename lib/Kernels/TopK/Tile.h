//===- Tile.h - The scores that a warp holds in registers -----------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_TOPK_TILE_H
#define PLUCK_LIB_KERNELS_TOPK_TILE_H

#include "Kernels/Builder/Kernel.h"

namespace mlir::pluck::kernels {

/// A stretch of a row, cut into units that the lanes take in turn. A lane names
/// its elements by the bits of a mask. To reach them by a number known only at
/// run time, it stages its units in shared memory, laid out as in the row.
struct Tile {
  int unitElements;
  /// In each lane.
  int units;
  unsigned elementBits;

  int getUnitBytes() const {
    return unitElements * static_cast<int>(elementBits) / 8;
  }
  int getElements() const { return kWarpSize * units * unitElements; }
  int getBytes() const { return kWarpSize * units * getUnitBytes(); }

  SmallVector<UInt> getElements(ArrayRef<UInt> data) const {
    SmallVector<UInt> elements;
    for (const UInt &unit : data)
      llvm::append_range(elements, unpack(unit, elementBits));
    return elements;
  }

  /// The mask of the lane's elements that pass `test`.
  UInt getHits(Kernel &k, ArrayRef<UInt> data,
               function_ref<Pred(const UInt &)> test) const {
    UInt hits = k.u32(0);
    for (auto [i, element] : llvm::enumerate(getElements(data)))
      hits |= select(test(element), k.u32(int64_t(1) << i), 0);
    return hits;
  }

  void stage(Kernel &k, const Buffer &memory, ArrayRef<UInt> data) const {
    Buffer mine = memory.asUnits(getUnitBytes()) + k.lane();
    for (int i = 0; i < units; ++i)
      mine.store(i * kWarpSize, data[i]);
  }

  /// Calls `body` with the offset in the tile of each hit. There is at least
  /// one.
  void forEachHit(Kernel &k, const UInt &hits,
                  function_ref<void(const UInt &)> body) const {
    UInt first = k.lane() * unitElements;
    Var<UInt> rest = hits;
    k.repeat([&] {
      UInt bit = k.findHighestBit(rest);
      rest = rest ^ (1 << bit);
      body(first + bit + (bit & -unitElements) * (kWarpSize - 1));
      return rest != 0;
    });
  }
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_TOPK_TILE_H
