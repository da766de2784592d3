//===- TileList.h - A block's rows, and its tiles -------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_ATTENTION_TILELIST_H
#define PLUCK_LIB_KERNELS_ATTENTION_TILELIST_H

#include "Kernels/Attention/Cuts.h"
#include "Kernels/Primitives/MatrixTile.h"

namespace mlir::pluck::kernels {

/// The widest head on tensor cores. A wider one would not fit the registers.
inline constexpr int kMaxTileWidth = 256;

/// What a block on tensor cores takes.
struct TileShape {
  /// For heads of up to `widths` elements.
  TileShape(std::array<int64_t, 2> widths, int rows, int heads)
      : rows(rows), heads(heads) {
    for (int i : {0, 1})
      columns[i] = static_cast<int>(llvm::alignTo<kTileRows>(widths[i]));
  }

  /// Whether the sums and the own rows take nearly all registers.
  bool isTight(const Sweep &sweep) const {
    return columns[0] + columns[1] > (sweep.isGradient() ? 128 : 256);
  }
  /// Those that have rows.
  int getThreads() const { return heads * rows / kTileRows * kWarpSize; }
  /// Those that take one bundle of heads.
  Int getHeadBlocks(const Cuts &cuts) const {
    return cuts.getItems() * (cuts.getGroupRows() / rows);
  }
  Int getBlocks(const Cuts &cuts) const {
    return cuts.sweep.getHeads() / heads * getHeadBlocks(cuts);
  }

  /// The columns of each array in the products. Those past a head's end are 0.
  std::array<int, 2> columns;
  /// A block takes these rows of each of these heads.
  int rows, heads;
};

/// Which pairs of a tile count.
struct TileMask {
  /// For each slot, its position or -1.
  Buffer positions;
  /// From the plan: the bits of this lane's two own rows.
  std::array<UInt, 2> bits;
  /// Whether any of the warp's scores may need masking.
  Pred isPartial;
};

/// The tiles of a block, from a list of blocks or from a plan.
class TileList {
public:
  /// `sweep` is that of `cuts`, and may know more of its widths.
  TileList(Kernel &k, const Sweep &sweep, const Cuts &cuts,
           const TileShape &shape)
      : TileList(k, sweep, cuts, shape, k.block()) {}

  /// Where registers are short, keeps none for `body` outside it.
  void sparingRegisters(function_ref<void()> body) const {
    shape.isTight(sweep) ? k.withoutHoisting(body) : body();
  }
  /// Runs what follows the tiles. Where registers are short, `body` gets a copy
  /// that is found anew, so that they hold nothing for it until then.
  void atEnd(function_ref<void(const TileList &)> body) const;

  /// Runs `body` unless the block has no work, or the general kernel has its
  /// rows.
  void whenMine(function_ref<void()> body) const;

  /// Row `row` of the warp's 16, in its head.
  Int getOwn(const UInt &row) const { return firstOwn + Int(row); }
  Pred hasOwn(const Int &own) const { return own < k.arg(sweep.rows).to(32); }
  Pred hasOwnRow(int half) const { return hasOwn(getOwn(half)); }
  /// Numbered across all heads.
  Int getOwnRow(int half) const { return reader.getOwnRow(getOwn(half)); }
  /// The warp's rows of an own array. A key that has no effect reads as zeros.
  FactorTile loadOwn(int array) const;
  /// Rounds and writes rows that are as wide as `array`.
  void storeOwn(Value result, int array, const SumTile &sums) const;
  /// As in `Cuts`.
  Pred join(ArrayRef<SmallVector<Float>> state,
            function_ref<void(size_t)> clear, Cuts::Merge merge) const {
    return cuts.join(k, piece, place.head, UInt(firstOwn) % cuts.getGroupRows(),
                     state, clear, merge);
  }

  /// Some neighbouring slots.
  struct Slots {
    UInt first;
    int count;
  };
  /// Loads what `decode` needs, also for a tile past the end. The slots lie in
  /// one block of the pattern.
  UInt fetch(const Int &tile, const Slots &slots) const;
  SmallVector<OtherRow> decode(const Int &tile, const Slots &slots,
                               const UInt &fetched) const;

  bool needsPositions() const {
    return !plan || (sweep.op.keyPaddingMask && !sweep.isTransposed);
  }
  TileMask describe(const Int &tile, const Buffer &positions,
                    const Slots &slots) const;
  /// Replaces the numbers of the pairs that are masked or absent. The columns
  /// of `tile` are the slots from `firstSlot`.
  void mask(const TileMask &stage, const UInt &firstSlot, SumTile &tile,
            const Float &fill) const;

  const HeadReader &getReader() const { return reader; }
  const Int &getTiles() const { return tiles; }

  Kernel &k;
  const Sweep &sweep;

private:
  struct Place {
    /// `part` numbers the blocks that share an item's rows.
    Int head, item, part;
  };
  TileList(Kernel &k, const Sweep &sweep, const Cuts &cuts,
           const TileShape &shape, const UInt &block);
  static Place findPlace(Kernel &k, const Cuts &cuts, const TileShape &shape,
                         const UInt &block);
  Int getOwn(int half) const { return getOwn(getTileRow(k, half)); }
  Pred isLive(int half) const;
  UInt readMask(const Buffer &positions, size_t pairs) const;
  Int getEntry(const Int &tile, const UInt &slot) const;

  const Cuts &cuts;
  const TileShape &shape;
  const TilePlan *plan;
  Place place;
  HeadReader reader;
  Cuts::Piece piece;
  /// The warp's first row in its head.
  Int firstOwn;
  /// The block's entries, or its tiles in the plan.
  EntryRange range;
  Int tiles;
};

/// Runs the sweep with `mma`, for heads of up to `widths` elements.
void launchTiles(const Cuts &cuts, const Sweep &sweep,
                 std::array<int64_t, 2> widths);
/// Runs attention with `wgmma`, on a shape of 64 or 128 rows in all.
void launchWarpgroups(const Cuts &cuts, const TileShape &shape);

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_ATTENTION_TILELIST_H
