//===- Plan.h - Finds the dense parts of a pattern ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_ATTENTION_PLAN_H
#define PLUCK_LIB_KERNELS_ATTENTION_PLAN_H

#include "Kernels/Attention/Sweep.h"

namespace mlir::pluck::kernels {

/// The other rows in a tile, and the own rows in a group of the plan.
inline constexpr int kTileSlots = 64;

/// Splits a plain CSR pattern into groups of own rows. A group that is dense
/// enough gets *tiles*: the other rows that any of its rows names, 64 to a
/// tile, and for each own row a bit for each of these. `causal` and `attn_mask`
/// are in the bits.
class TilePlan {
public:
  /// Takes the workspace, so this may not be inside a branch. A plan is made
  /// only if it is `wanted` and the sizes allow it.
  TilePlan(Host &host, const Sweep &sweep, const Pred &wanted);

  /// A host value.
  const Pred &isMade() const { return made; }
  /// Launches the kernel that makes it.
  void make() const;

  /// A group's tiles, numbered across all patterns. There may be none.
  EntryRange getTiles(Kernel &k, const Int &pattern, const Int &group) const;
  /// The other rows of a tile, as i32. Unused slots at the end hold -1.
  Buffer getSlots(Kernel &k, const Int &tile) const {
    return k.input(slots) + tile * kTileSlots;
  }
  /// The bits of each own row of a tile, as i64.
  Buffer getBits(Kernel &k, const Int &tile) const {
    return k.input(bits) + tile * kTileSlots;
  }

  /// The kernel on tensor cores calls this for a group without tiles.
  void noteRowsLeft(Kernel &k) const { k.output(rowsLeft).store(1); }
  /// For the general kernel, which runs after it. Both allow for a plan that is
  /// not made.
  Pred leavesRows(Kernel &k) const;
  Pred hasTiles(Kernel &k, const Int &pattern, const Int &row) const;

private:
  friend class PlanKernel;

  Host &host;
  const Sweep &sweep;
  Pred made;
  /// Those of one pattern.
  Int groups, maxTiles;
  Value ranges, slots, bits, rowsLeft;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_ATTENTION_PLAN_H
