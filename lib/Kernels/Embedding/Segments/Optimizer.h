//===- Optimizer.h - An update's epilogue ---------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_EMBEDDING_SEGMENTS_OPTIMIZER_H
#define PLUCK_LIB_KERNELS_EMBEDDING_SEGMENTS_OPTIMIZER_H

#include "Dialect/Pluck/IR/BagOperands.h"
#include "Kernels/Primitives/RowLanes.h"

namespace mlir::pluck::kernels {

/// Changes a table's row by the sum of its gradients, which a group of lanes
/// holds a slab of.
struct Optimizer {
  Optimizer(Host &host, const BagOperands &op);

  /// Whether a group needs the squares of a whole row.
  bool isRowWise() const {
    return state && cast<MemRefType>(state.getType()).getRank() == 1;
  }
  /// Calls `launch` once, or twice for rows of several slabs that are measured
  /// first. It takes workspace.
  void sweep(Host &host, const Int &slabCount, function_ref<void()> launch);
  void apply(Kernel &k, const Slab &slab, const Int &row,
             SmallVector<Float> sums) const;

  Value table, state;

private:
  Float growRowState(Kernel &k, const Slab &slab, const Int &row,
                     ArrayRef<Float> sums) const;

  /// Whether the sum is first rounded as a sparse gradient's row would be.
  bool roundsSum;
  // Host values.
  Float scale, eps;
  Int slabs;
  Pred onlyMeasures;
  /// For each row and slab, its share of the new row-wise state.
  Value shares;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_EMBEDDING_SEGMENTS_OPTIMIZER_H
