//===- Reduction.h - What a segmented sum computes ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_EMBEDDING_SEGMENTS_REDUCTION_H
#define PLUCK_LIB_KERNELS_EMBEDDING_SEGMENTS_REDUCTION_H

#include "Dialect/Pluck/IR/Internal/DispatchOps.h"
#include "Kernels/Embedding/Segments/Optimizer.h"

namespace mlir::pluck::kernels {

/// What an entry adds to its segment.
struct SegmentEntry {
  /// A row of the source, or -1 for none.
  Int row;
  /// For a weighted sum.
  Float weight;
  /// Where the reduction is about positions: that of the entry's id.
  Int position;
};

/// Reduces rows of `source` into a row of `result`. Each column has a *state*,
/// which is held as bits.
struct Reduction {
  enum Kind : uint8_t {
    Sum,
    /// The sum over the number of rows in it.
    Mean,
    Max,
    /// The position of the first row that holds the maximum.
    ArgMax
  };

  bool needsCount() const { return kind == Mean || kind == Max; }
  bool isRowWise() const { return optimizer && optimizer->isRowWise(); }
  bool needsPosition() const { return kind == ArgMax || winners; }
  Type getSumType() const;
  Type getStateType(Host &host) const;

  UInt getIdentity(Host &host, Kernel &k) const;
  UInt combine(const UInt &a, const UInt &b) const;
  /// Adds the loaded `units` of an entry's row to `states`.
  void add(Host &host, Kernel &k, const Slab &slab, ArrayRef<UInt> units,
           const SegmentEntry &entry, Registers<UInt> &states) const;
  /// Writes the result of `count` rows.
  void write(Host &host, Kernel &k, const Slab &slab, const Int &row,
             ArrayRef<UInt> states, const Int &count) const;

  Kind kind = Sum;
  Value source, result;
  bool isWeighted = false;
  /// A host value above every position.
  Int positions = 0;
  /// Shaped like `source`. An element is added only for the entry whose
  /// position is here.
  Value winners;
  /// A host value. Where it is false, a `Mean` is only a sum.
  std::optional<Pred> divides;
  /// If it is there, it gets the sum, and `result` is its table.
  Optimizer *optimizer = nullptr;
  /// A dispatch whose store region gets the result.
  DispatchOp fused;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_EMBEDDING_SEGMENTS_REDUCTION_H
