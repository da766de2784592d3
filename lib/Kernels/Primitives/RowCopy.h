//===- RowCopy.h - The wide row copy --------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_PRIMITIVES_ROWCOPY_H
#define PLUCK_LIB_KERNELS_PRIMITIVES_ROWCOPY_H

#include "Kernels/Primitives/Warp.h"

namespace mlir::pluck::kernels {

/// How the rows of a copy are dealt out to warps, in host values. A warp takes
/// up to 32 whole rows, or one piece of a wide row.
struct RowSplit {
  /// Aims at `warpBytes` for each warp, or at what one has in flight if that is
  /// more.
  RowSplit(const Policy &policy, const Int &rows, const Int &rowBytes,
           const Int &warpBytes);

  /// Gives a warp enough to spread the cost of finding its rows, while leaving
  /// a small copy warps for every multiprocessor.
  static RowSplit ofGather(const Policy &policy, const Int &rows,
                           const Int &rowBytes);
  /// For rows that are each written `copies` times. While that would leave
  /// multiprocessors idle, a warp gets less than it could have in flight.
  /// Otherwise it is `large`.
  static RowSplit ofScatter(const RowSplit &large, const Int &rowBytes,
                            const Int &copies);
  Int getBlocks() const;

  const Policy &policy;
  Int rows;
  Int rowsPerWarp;
  Int pieces;
  Int pieceBytes;

private:
  void deal(const Int &rowBytes, const Int &share);

  Int warpShare;
};

/// Rows to gather, and where they go. The destination of a gather may be a
/// strided view.
struct RowArrays {
  Value source;
  Value destination;
  /// A host value.
  Int rowBytes;

  /// The shared memory that a block needs for `WarpRowCopy::stageIn`, as a host
  /// value. Aligned rows need none.
  Int getStageBytes(Host &host, const Policy &policy) const;
};

/// One warp's share of a `RowSplit`. Each lane finds the source of one row, and
/// then the lanes copy together.
class WarpRowCopy {
public:
  WarpRowCopy(Host &host, Kernel &k, const RowSplit &split);

  /// Whether this lane has a row, and which row of the destination it is.
  Pred hasRow() const { return k.lane() < rowCount; }
  Int getRow() const { return firstRow + k.lane().to<Int>(64); }
  /// True in one of the warps that share a row.
  Pred isFirstPiece() const { return piece == 0; }

  /// Lets `copyPiece` pass misaligned rows through this shared memory.
  void stageIn(const Buffer &shared) { stage = shared; }
  /// Copies the warp's piece of each row. `sourceRow` is this lane's; a
  /// negative one gives zeros.
  void copyPiece(const RowArrays &arrays, const Int &sourceRow);
  /// The same for all of each row, in arrays of another width than the split's.
  void copyWhole(const RowArrays &arrays, const Int &sourceRow);

  /// The row that receives a source row's copy of this number, or -1.
  using DestinationOf = function_ref<Int(const Int &, const Int &)>;
  /// From here on the split's rows are those of the source. Each is read once
  /// and written `copies` times, and the `sourceRow` of a copy is `getRow()`.
  void scatterBy(const Int &copies, DestinationOf destinationOf);
  /// Leaves out the rows from `end` on.
  void limitRows(const Int &end) {
    rowCount = clamp(end - firstRow, 0, rowCount.to<Int>(64)).to<UInt>(32);
  }

private:
  struct Job;
  void forEachDestination(const Job &job, const UInt &row, bool isWarpWide,
                          function_ref<void(const Buffer &)> body);

  void copy(const RowArrays &arrays, const Int &sourceRow, const Int &begin,
            const Int &bytes, bool mayStage);
  void copyWide(const Job &job, int unit);
  void copyNarrow(const Job &job, int unit);
  void copyStaged(const Job &job, Value source);

  Host &host;
  Kernel &k;
  /// A batch is the units that a warp has in flight.
  int inFlight, batchUnits;
  Int firstRow;
  UInt rowCount;
  Pred hasSeveralRows;
  Buffer stage;
  Int piece;
  Int pieces;
  Int pieceBytes;
  Int copies;
  DestinationOf destinationOf;
};

/// The whole warp visits `placeOf(i)` for each i below `copies`, unless it is
/// negative. Each lane looks up one of them.
void warpForEachPlace(Kernel &k, const Int &copies,
                      function_ref<Int(const Int &)> placeOf,
                      function_ref<void(const Int &)> visit);

/// The warp fills `count` rows of `memref` with zero bits.
void warpClearRows(Kernel &k, Value memref, const Int &first, const Int &count);

/// The bytes in a row of `memref`: in all its dimensions but the first.
Int getRowBytes(Host &host, Value memref);

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_PRIMITIVES_ROWCOPY_H
