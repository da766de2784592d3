//===- TileStream.h - Tiles in shared memory, for mma ---------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_ATTENTION_TILESTREAM_H
#define PLUCK_LIB_KERNELS_ATTENTION_TILESTREAM_H

#include "Kernels/Attention/TileList.h"

namespace mlir::pluck::kernels {

struct TileConfig : TileShape {
  /// For heads of up to `widths` elements.
  TileConfig(const Host &host, const Sweep &sweep,
             std::array<int64_t, 2> widths);

  /// Whether the registers hold the sums of only one result.
  bool isWide() const { return std::max(columns[0], columns[1]) > 128; }
  /// Where array 0, array 1, the positions and the statistics start in a stage,
  /// and then where it ends.
  int getStageOffset(int part) const;
  int getParkingOffset() const { return stages * getStageOffset(4); }
  int getSharedBytes() const {
    return getParkingOffset() + 16 * parkedUnits * getThreads();
  }

  int stages;
  /// The sums can leave too few registers for the own rows. Each thread then
  /// parks this many units of its last array.
  int parkedUnits = 0;
};

/// A tile that has arrived, or half of one.
struct Stage {
  std::array<SharedMatrix, 2> others;
  /// For each slot that is a query.
  Buffer statistics;
  TileMask mask;
  /// These are the slots that have arrived.
  TileList::Slots slots;
};

/// Copies the tiles of a list to shared memory, with all threads.
class TileStream {
public:
  TileStream(const TileList &list, const TileConfig &config);

  /// Runs `body` for each tile, while the next one is on its way.
  void run(function_ref<void(const Stage &)> body) const;

private:
  /// Those that this thread helps to copy.
  TileList::Slots getSlots() const;
  Buffer getStagePart(const Int &tile, int part) const;
  SharedMatrix getOthers(const Int &tile, int array) const {
    return {getStagePart(tile, array), sweep.op.getElementType(),
            config.columns[array]};
  }
  void startCopies(const Int &tile, const UInt &fetched,
                   const Int &firstRow) const;

  const TileList &list;
  Kernel &k;
  const Sweep &sweep;
  const TileConfig &config;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_ATTENTION_TILESTREAM_H
