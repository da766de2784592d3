//===- Segment.h - The part of a row that a block selects from ------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_TOPK_SEGMENT_H
#define PLUCK_LIB_KERNELS_TOPK_SEGMENT_H

#include "Kernels/TopK/Regimes.h"
#include "Kernels/TopK/Tile.h"

namespace mlir::pluck::kernels {

/// The block's segment in a `Level`. Its elements are scores in the first level
/// and ranks after it, and offsets count from its start.
///
/// The body is the stretch that can be read in aligned units, a tile at a time.
/// The few elements before and after it are the edges.
class Segment {
public:
  Segment(TopKProblem &problem, Kernel &k, const Level &level);

  static Tile getTile(const TopKProblem &problem, const Level &level);

  const TopKRow &getRow() const { return row; }
  bool holdsRanks() const { return static_cast<bool>(level.input); }
  const UInt &getLength() const { return length; }
  /// How many entries it selects.
  const UInt &getKeep() const { return keep; }

  /// The position in the row of a score's offset.
  UInt getPosition(const UInt &offset) const { return begin + offset; }
  UInt load(const UInt &offset) const;
  UInt getRank(const UInt &element, const UInt &offset) const;
  UInt loadRank(const UInt &offset) const {
    return getRank(load(offset), offset);
  }

  UInt getTileCount() const {
    return ceilDiv(bodyUnits, tile.units * kWarpSize);
  }
  UInt getTileStart(const UInt &number) const {
    return head + number * tile.getElements();
  }
  /// The lane's units of a tile. Past the body they repeat its last unit, and
  /// `valid` loses their bits.
  SmallVector<UInt> loadTile(const UInt &number, UInt &valid) const;
  /// Asks for a tile in the cache, if it is a whole one.
  void prefetchTile(const UInt &tileNumber) const;
  /// Calls `body` with the offset of each edge element, in one thread each.
  /// `thread` numbers the threads that call this, which are a warp or more.
  void forEachEdge(const UInt &thread,
                   function_ref<void(const UInt &)> body) const;

  /// Whether this level writes the op's results.
  Pred isLast() const { return k.arg(level.segments) == 1; }
  /// Hands a selected rank to the next level.
  void passOn(const UInt &slot, const UInt &rank) const;

private:
  Kernel &k;
  TopKProblem &problem;
  const Level &level;
  Tile tile;
  /// Among the segments of all rows.
  UInt number;
  /// Its row, and its number in that.
  Division place;
  TopKRow row;
  UInt begin, length, keep;
  Buffer elements;
  UInt head, bodyUnits;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_TOPK_SEGMENT_H
