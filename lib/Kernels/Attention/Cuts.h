//===- Cuts.h - Long rows of tiles, cut into pieces -----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_ATTENTION_CUTS_H
#define PLUCK_LIB_KERNELS_ATTENTION_CUTS_H

#include "Kernels/Attention/Plan.h"

namespace mlir::pluck::kernels {

/// A *group* is the own rows that share a list: a row of blocks, or a group of
/// the plan. One with a long list is cut into *pieces*. Its own block takes the
/// first, and some more blocks, the *helpers*, take the others.
class Cuts {
public:
  /// What a block takes. A helper without work has a `count` of 0.
  struct Piece {
    Int group;
    UInt firstHelper, number, count;
  };

  /// Takes the workspace, so this may not be inside a branch. Cuts are made
  /// only if they are `wanted`, and the sizes allow a list that is long enough
  /// to matter. `plan` is null with `block(n)`.
  Cuts(Host &host, const Sweep &sweep, const TilePlan *plan,
       const Pred &wanted);

  /// Launches the kernel that makes them, after the plan's.
  void make() const;

  int getGroupRows() const { return plan ? kTileSlots : sweep.op.block; }
  /// The *items* of a pattern are its helpers, and then its groups.
  Int getItems() const { return helpers + groups; }
  Piece getPiece(Kernel &k, const Int &pattern, const Int &item) const;
  /// The piece's entries, or its tiles in the plan.
  EntryRange getRange(Kernel &k, const Int &pattern, const Piece &piece) const;

  /// Gets a part of a state, with its number.
  using Merge = function_ref<void(size_t, ArrayRef<Float>)>;
  /// Leaves a warp's `state` for its 16 rows from `row` of the group on. The
  /// warp that does so last takes a part at a time: it calls `clear`, and then
  /// `merge` for each piece in order. Gives whether this warp now has the whole
  /// of its rows.
  Pred join(Kernel &k, const Piece &piece, const Int &head, const UInt &row,
            ArrayRef<SmallVector<Float>> state,
            function_ref<void(size_t)> clear, Merge merge) const;

  Host &host;
  const Sweep &sweep;
  const TilePlan *plan;

private:
  /// A piece has whole *steps* of so many entries.
  int getStepEntries() const {
    return plan ? 1 : std::max(kTileSlots / sweep.op.block, 1);
  }
  EntryRange getWholeRange(Kernel &k, const Int &pattern,
                           const Int &group) const;
  UInt countSteps(const EntryRange &range) const {
    return ceilDiv(UInt(range.end - range.begin), getStepEntries()).to(32);
  }
  void cutPattern(Kernel &k) const;

  /// Those of one pattern. There are no helpers if no cuts are made.
  Int groups, helpers;
  /// The warps of one head in a group, and the pairs of numbers in a lane's
  /// state.
  Int warps, stateUnits;
  Value items, arrivals, states;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_ATTENTION_CUTS_H
