//===- MatrixTile.h - Products on tensor cores ----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A warp multiplies 16 rows of f16 or bf16 in its registers by a matrix in
// shared memory, and sums in f32. Only this file and Warpgroup.cpp know the
// instructions.
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_PRIMITIVES_MATRIXTILE_H
#define PLUCK_LIB_KERNELS_PRIMITIVES_MATRIXTILE_H

#include "Kernels/Launch/Kernel.h"

namespace mlir::pluck::kernels {

/// The rows of a tile. Columns and depths are multiples of it too.
inline constexpr int kTileRows = 16;
/// The neighbouring lanes that hold a row of a tile between them.
inline constexpr int kTileRowLanes = 4;

/// A lane's part of a tile: two rows, and in each, pairs of neighbouring
/// columns.
template <typename T>
using TilePart = std::array<SmallVector<T>, 2>;
/// A number for each column.
using SumTile = TilePart<Float>;
/// A word for each pair of columns.
using FactorTile = TilePart<UInt>;

/// The row of the tile that is this lane's row number `half`.
UInt getTileRow(Kernel &k, int half);
/// The first column of this lane's pair number `pair`.
UInt getTileColumn(Kernel &k, int pair);

SumTile makeZeroTile(Kernel &k, int columns);
FactorTile roundTile(const SumTile &tile, Type element);

/// This lane's part of `columns` columns of a row of factors in memory. What is
/// not `wanted`, or lies past `width`, is zero. That is a multiple of 8.
SmallVector<UInt> loadTileRow(Kernel &k, function_ref<Buffer()> locateRow,
                              const Int &width, int columns,
                              const Pred &wanted);
/// The reverse, for a unit of any size for each pair.
void storeTileRow(Kernel &k, const Buffer &row, const Int &width,
                  ArrayRef<UInt> pairs);

/// The neighbouring threads that copy a row to shared memory, 8 elements each.
inline constexpr int kRowCopyLanes = 8;

/// `kRowCopyLanes` threads start to copy `width` elements, from `offset` on,
/// into a row of `columns` columns. Its other columns, and all of them unless
/// the source `exists`, become 0. This thread's units of it lie `stepBytes`
/// apart, from `mine` on.
void startRowCopy(Kernel &k, const Buffer &mine, int stepBytes, int columns,
                  const Buffer &source, const Int &offset, const UInt &width,
                  const Pred &exists);

/// Rows of f16 or bf16 in shared memory.
struct SharedMatrix {
  /// Rows are padded to an odd number of 16-byte units, which puts any 8
  /// neighbouring rows in different banks.
  static int getRowBytes(int columns) { return 2 * columns + 16; }
  SharedMatrix dropRows(const UInt &count) const {
    return {bytes + count * getRowBytes(columns), element, columns};
  }
  SharedMatrix dropColumns(const UInt &count) const {
    return {bytes + 2 * count, element, columns};
  }

  /// Into the first row.
  void startRowCopy(Kernel &k, const Buffer &source, const Int &offset,
                    const UInt &width, const Pred &exists) const;

  Buffer bytes;
  Type element;
  int columns;
};

/// `sums + a × b`. It reads as many rows of `b` as `a` has columns.
SumTile multiplyAdd(Kernel &k, const FactorTile &a, const SharedMatrix &b,
                    SumTile sums);
/// `sums + a × transpose(b)`. It reads as many rows of `b` as `sums` has
/// columns.
SumTile multiplyAddTransposed(Kernel &k, const FactorTile &a,
                              const SharedMatrix &b, SumTile sums);

/// A warp's first factor of many products. The columns for which the registers
/// have no room are *parked* in shared memory.
class HeldTile {
public:
  /// Each thread parks its last `units` units of 16 bytes. `parking` has room
  /// for those of the whole block.
  HeldTile(Kernel &k, FactorTile tile, int units, const Buffer &parking);
  /// `tile × transpose(b)`, for so many rows of `b`.
  SumTile multiplyTransposed(const SharedMatrix &b, int rows) const;

private:
  Kernel &k;
  FactorTile held;
  /// Each has one step of the product.
  SmallVector<Buffer> parked;
};

/// The two rows of a tile that a loop carries.
using CarriedTile = std::array<Registers<Float> *, 2>;

SumTile readTile(const CarriedTile &sums);
/// `sums += weights × rows`, with the weights rounded to the rows' type.
void addProduct(Kernel &k, const CarriedTile &sums, const SumTile &weights,
                const SharedMatrix &rows);

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_PRIMITIVES_MATRIXTILE_H
