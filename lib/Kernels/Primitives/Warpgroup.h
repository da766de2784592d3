//===- Warpgroup.h - Products of four warps, on sm_90a --------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A *warpgroup* is four warps that multiply 64 rows together, each with its own
// 16 in the layout of MatrixTile.h. A product runs while the warps go on.
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_PRIMITIVES_WARPGROUP_H
#define PLUCK_LIB_KERNELS_PRIMITIVES_WARPGROUP_H

#include "Kernels/Launch/TensorMap.h"
#include "Kernels/Primitives/MatrixTile.h"
#include <variant>

namespace mlir::pluck::kernels {

inline constexpr int kGroupWarps = 4, kGroupThreads = kGroupWarps * kWarpSize;
inline constexpr int kGroupRows = kGroupWarps * kTileRows;

/// 64 rows of f16 or bf16 in shared memory, cut into *panels* of 64 columns. In
/// a panel, the 16-byte units of row r are swizzled by an xor with r % 8.
struct SwizzledMatrix {
  static constexpr int kRowBytes = 2 * kPanelColumns;
  static constexpr int kPanelBytes = kGroupRows * kRowBytes;
  static int getBytes(int columns) {
    return llvm::divideCeilSigned(columns, kPanelColumns) * kPanelBytes;
  }

  /// At `shared`, which is aligned to 1024 bytes. `columns` is a multiple
  /// of 16.
  static SwizzledMatrix at(const Buffer &shared, Type element, int columns);
  /// Another one, a multiple of 1024 bytes further on.
  SwizzledMatrix after(const UInt &offset, int newColumns) const {
    return {bytes + offset, descriptor + (offset / 16).to(64), element,
            newColumns};
  }

  /// As in MatrixTile.h. It fills whole panels.
  void startRowCopy(Kernel &k, const UInt &row, const Buffer &source,
                    const Int &offset, const UInt &width,
                    const Pred &exists) const;

  Buffer bytes;
  /// What names it to a product.
  UInt descriptor;
  Type element;
  int columns;
};

/// The first factor of a product: this warp's rows, or the whole warpgroup's.
using GroupFactor = std::variant<FactorTile, SwizzledMatrix>;

/// Each starts a group of products, and gives sums that only `awaitProducts`
/// may take. This one is `a × transpose(b)`.
SumTile startProductTransposed(Kernel &k, const GroupFactor &a,
                               const SwizzledMatrix &b);
/// `sums += a × b`, for whole panels of `b`.
void startProduct(Kernel &k, const CarriedTile &sums, const FactorTile &a,
                  const SwizzledMatrix &b);
/// Waits for all of them. `scores` may be null.
void awaitProducts(Kernel &k, const CarriedTile &sums, SumTile *scores);

/// Lets products and tensor copies see what this thread wrote to shared memory.
void fenceForProducts(Kernel &k);

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_PRIMITIVES_WARPGROUP_H
