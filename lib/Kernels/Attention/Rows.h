//===- Rows.h - The general attention kernel ------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_ATTENTION_ROWS_H
#define PLUCK_LIB_KERNELS_ATTENTION_ROWS_H

#include "Kernels/Attention/Plan.h"
#include "Kernels/Primitives/RowLanes.h"

namespace mlir::pluck::kernels {

/// What a group of lanes sums for one own row.
class RowSums {
public:
  /// An other row, numbered from the first that the pattern can name.
  struct Entry {
    Int row;
    Pred isKept;
  };

  /// `row` is numbered across all heads. One that is not `isLive` reads as
  /// zeros.
  static std::unique_ptr<RowSums> create(Kernel &k, const Sweep &sweep,
                                         const RowLanes &lanes, const Int &row,
                                         const Pred &isLive);
  /// The numbers in a lane's state.
  static Int getStateSize(const Sweep &sweep, const Int &laneElements);

  virtual ~RowSums() = default;

  /// The whole warp calls this. `firstRow` is numbered across all heads.
  virtual void add(const Int &firstRow, ArrayRef<Entry> entries) = 0;
  /// What `merge` needs in order to take in the entries that were added here.
  virtual SmallVector<Float> getState() const = 0;
  virtual void merge(ArrayRef<Float> state) = 0;
  virtual void writeResults() const = 0;
};

/// Runs a sweep of any type and head size, without tensor cores.
class RowsLauncher {
public:
  /// Takes the workspace, so this may not be inside a branch.
  RowsLauncher(Host &host, const Sweep &sweep);

  /// The same launcher for a sweep that knows more of its widths.
  RowsLauncher withWidths(const Sweep &sized) const;

  /// Leaves out the rows that have tiles in `plan`, which may be null.
  void launch(const RowLayout &layout, const TilePlan *plan) const;
  /// Calls `body` in a branch for each layout that the sizes can need.
  void chooseLayout(int unitElements,
                    function_ref<void(const RowLayout &)> body) const;

private:
  friend class RowsKernel;

  void divideHeads();

  Host &host;
  const AttentionPolicy &policy;
  Sweep sweep;
  /// The lanes of a group, and the elements of a head in each.
  Int lanes, laneElements;
  /// The lanes of a team.
  Int teamLanes;
  /// The heads whose teams sit side by side.
  Int bundle;
  /// The entries of a window, and the windows of a pattern.
  Int windowEntries, windows;
  /// The state of each window.
  Value states;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_ATTENTION_ROWS_H
