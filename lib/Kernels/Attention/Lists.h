//===- Lists.h - Attention over lists, on tensor cores --------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A *group* is the heads that share a list and a key head. They are the rows of
// the products. A list is cut into *parts*, and a block takes one part for some
// of a group's heads.
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_ATTENTION_LISTS_H
#define PLUCK_LIB_KERNELS_ATTENTION_LISTS_H

#include "Kernels/Attention/Sweep.h"
#include "Kernels/Primitives/MatrixTile.h"

namespace mlir::pluck::kernels {

/// The keys of a tile.
inline constexpr int kListSlots = 16;
inline constexpr int kMostListWarps = 8;
/// The most entries of a part that a block looks up at a time.
inline constexpr int kListRound = 1024;

/// With `wgmma`, wider heads need two warpgroups, and values that are the start
/// of their keys.
inline constexpr int kWidestForOneWarpgroup = 256;

/// What one `mma` kernel is compiled for.
struct ListConfig {
  /// For heads of up to `widths` elements.
  explicit ListConfig(std::array<int64_t, 2> widths);

  /// The columns of a key or a value in shared memory.
  int getColumns() const { return slices * std::max(columns[0], columns[1]); }
  int getMatrixBytes() const {
    return kListSlots * SharedMatrix::getRowBytes(getColumns());
  }

  std::array<int64_t, 2> widths;
  /// A wide head is cut into slices, with a warp for each.
  int slices;
  /// Those of a slice of the keys, and of the values.
  std::array<int, 2> columns;
};

/// In host values.
struct ListPlan {
  /// Whether tensor cores can take the sweep, if its rows are aligned.
  static Pred suits(const Sweep &sweep);

  /// Takes the workspace, so this may not be inside a branch.
  ListPlan(Host &host, const Sweep &sweep);

  void launch() const;
  /// Writes the results if there is one part, and else the parts' states.
  void launchTiles(const ListConfig &config) const;
  /// The same with `wgmma`, for heads of up to `widths` elements.
  void launchWarpgroups(std::array<int64_t, 2> widths) const;
  void launchMerge() const;
  /// Of a kernel whose blocks take so many heads.
  Int countBlocks(const Int &heads) const {
    return sweep.getHeads() / groupHeads * sweep.rows *
           ceilDiv(groupHeads, heads) * parts;
  }

  /// Where a part's state is. `row` is numbered across all heads.
  Buffer locateTotals(Kernel &k, const Buffer &all, const Int &row,
                      const Int &part) const {
    return all.asUnits(8) + (row * k.arg(parts) + part);
  }
  Buffer locateSums(Kernel &k, const Buffer &all, const Int &row,
                    const Int &part) const {
    return all + (row * k.arg(parts) + part) * k.arg(sweep.widths[1]);
  }

  Host &host;
  const AttentionPolicy &policy;
  const Sweep &sweep;
  SmallVector<ListConfig> configs;
  /// The heads of a group, and the tiles of 16 of them that a block takes.
  Int groupHeads, headTiles;
  Int length, parts, partLength;
  /// Whether the sizes suit `wgmma`. Each of its blocks then has room in `keys`
  /// for those of its part.
  Pred suitsWarpgroups;
  Value keys;
  /// A part's peak and total, and its sums. Where the total is 0, the sums are
  /// not written.
  Value totals, sums;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_ATTENTION_LISTS_H
