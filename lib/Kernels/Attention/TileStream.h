//===- TileStream.h - Feeds tiles to tensor cores -------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_ATTENTION_TILESTREAM_H
#define PLUCK_LIB_KERNELS_ATTENTION_TILESTREAM_H

#include "Kernels/Attention/Plan.h"
#include "Kernels/Primitives/MatrixTile.h"

namespace mlir::pluck::kernels {

/// The widest head on tensor cores. A wider one would not fit the registers.
inline constexpr int kMaxTileWidth = 128;

struct TileConfig {
  /// For heads of up to `widths` elements.
  TileConfig(const AttentionPolicy &policy, const Sweep &sweep,
             std::array<int64_t, 2> widths);

  int getThreads() const { return heads * rows / kTileRows * kWarpSize; }
  /// Where array 0, array 1, the positions and the statistics start in a stage,
  /// and then where it ends.
  int getStageOffset(int part) const;
  int getParkingOffset() const { return policy.tileStages * getStageOffset(4); }
  int getSharedBytes() const {
    return getParkingOffset() + 16 * parkedUnits * getThreads();
  }
  Int getBlocks(const Sweep &sweep) const {
    return sweep.getHeads() / heads * ceilDiv(sweep.rows, rows);
  }

  const AttentionPolicy &policy;
  /// The columns of each array in shared memory. Those past a head's end are 0.
  std::array<int, 2> columns;
  /// A block takes these rows of each of these heads.
  int rows, heads;
  /// The sums of dk and dv can leave too few registers for the own rows. Each
  /// thread then keeps this many 16-byte units of them in shared memory.
  int parkedUnits = 0;
};

/// A tile that has arrived.
struct Stage {
  std::array<SharedMatrix, 2> others;
  /// For each slot: its position or -1, and its statistics if it is a query.
  Buffer positions, statistics;
  /// From the plan: the bits of this lane's two own rows.
  std::array<UInt, 2> bits;
  /// Whether any of the warp's scores may need masking.
  Pred isPartial;
};

/// The tiles of a block, from a list of blocks or from a plan.
class TileStream {
public:
  /// `plan` is null with `block(n)`.
  TileStream(Kernel &k, const Sweep &sweep, const TileConfig &config,
             const TilePlan *plan);

  /// Runs `body` unless the general kernel has the block's rows.
  void whenMine(function_ref<void()> body);

  Pred hasOwnRow(int half) const {
    return getOwn(half) < k.arg(sweep.rows).to(32);
  }
  /// Numbered across all heads.
  Int getOwnRow(int half) const { return reader.getOwnRow(getOwn(half)); }
  /// The warp's rows of an own array. A key that has no effect reads as zeros.
  FactorTile loadOwn(int array) const;
  /// Rounds and writes rows that are as wide as `array`.
  void storeOwn(Value result, int array, const SumTile &sums) const;

  /// Runs `body` for each tile, while the next one is on its way.
  void run(function_ref<void(const Stage &)> body);
  /// Replaces the numbers of the pairs that are masked or absent. The columns
  /// of `tile` are the slots from `firstSlot`.
  void mask(const Stage &stage, const UInt &firstSlot, SumTile &tile,
            const Float &fill) const;

private:
  struct Place {
    Int head, group;
  };
  static Place findPlace(Kernel &k, const Sweep &sweep,
                         const TileConfig &config);

  Int getOwn(int half) const { return firstOwn + Int(getTileRow(k, half)); }
  Pred isLive(int half) const;
  bool needsPositions() const {
    return !plan || (sweep.op.keyPaddingMask && !sweep.isTransposed);
  }
  int getThreadSlots() const;
  UInt getFirstSlot() const;
  Int getEntry(const Int &tile) const;
  UInt fetchColumns(const Int &tile) const;
  SmallVector<OtherRow> decodeSlots(const Int &tile, const UInt &columns) const;
  Buffer getStagePart(const Int &tile, int part) const;
  SharedMatrix getOthers(const Int &tile, int array) const {
    return {getStagePart(tile, array), sweep.op.getElementType(),
            config.columns[array]};
  }
  void startCopies(const Int &tile, const UInt &columns,
                   const Int &firstRow) const;
  Stage describe(const Int &tile) const;

  Kernel &k;
  const Sweep &sweep;
  const TileConfig &config;
  const TilePlan *plan;
  Place place;
  HeadReader reader;
  /// The warp's first row in its head.
  Int firstOwn;
  /// The block's entries, or its tiles in the plan.
  EntryRange range;
  Int tiles;
};

/// Runs the sweep on tensor cores, after `plan` if it is not null.
void launchTiles(Host &host, const Sweep &sweep, const TileConfig &config,
                 const TilePlan *plan);

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_ATTENTION_TILESTREAM_H
