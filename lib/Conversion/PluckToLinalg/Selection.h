//===- Selection.h - Selecting and sorting entries ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_CONVERSION_PLUCKTOLINALG_SELECTION_H
#define PLUCK_LIB_CONVERSION_PLUCKTOLINALG_SELECTION_H

#include "Conversion/PluckToLinalg/TensorBuilder.h"

namespace mlir::pluck {

/// Whether the first entry comes before the second. No two may tie, and none
/// precedes itself.
using Precedes = function_ref<Pred(const Int &, const Int &)>;

/// A heap of integers in a tensor, whose top is the entry that is listed last.
class Heap {
public:
  Heap(TensorBuilder &b, Var<Tensor> &slots, Precedes precedes)
      : b(b), slots(slots), precedes(precedes) {}

  Int at(const Int &slot) const;
  /// Puts `entry` where it belongs in the subtree of `root`, whose entry is
  /// gone.
  void sink(const Int &entry, const Int &root, const Int &size) const;
  void build(const Int &size) const;
  /// Turns the heap into a sorted list.
  void sort(const Int &size) const;

private:
  TensorBuilder &b;
  Var<Tensor> &slots;
  Precedes precedes;
};

/// Whether the score with the bits `x` comes before `y` in top-k's order.
Pred beats(const UInt &x, const UInt &y, Type element, const Pred &winsTie);

/// Puts those `kept` of the entries `[0, count)` that come first into `slots`.
/// Slot 0 gets the last of them, and the others are in no order.
void selectFirst(TensorBuilder &b, Var<Tensor> &slots, const Int &kept,
                 const Int &count, Precedes precedes);

/// Sorts the entries in the first `count` slots.
void sortEntries(TensorBuilder &b, Var<Tensor> &slots, const Int &count,
                 Precedes precedes);

} // namespace mlir::pluck

#endif // PLUCK_LIB_CONVERSION_PLUCKTOLINALG_SELECTION_H
