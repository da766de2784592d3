//===- Selection.cpp - Selecting and sorting entries ----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Both use a heap in the caller's tensor, with the entry that comes last on
// top. So they need no other memory, and selecting k of n takes O(n log k).
//
//===----------------------------------------------------------------------===//

#include "Conversion/PluckToLinalg/Selection.h"

namespace mlir::pluck {

namespace {
/// A heap in a tensor, whose top is the entry that is listed last.
class Heap {
public:
  Heap(TensorBuilder &b, Var<Tensor> &slots, Precedes precedes)
      : b(b), slots(slots), precedes(precedes) {}

  Int at(const Int &slot) const { return b.readIndex(slots.get(), slot); }

  /// Puts `entry` where it belongs in the subtree of `root`, whose entry is
  /// gone.
  void sink(const Int &entry, const Int &root, const Int &size) const {
    Var<Int> hole = size.like(root);
    Var<Pred> moved = b.boolean(true);
    b.whileLoop([&] { return moved & (2 * hole + 1 < size); },
                [&] {
                  Int left = 2 * hole + 1;
                  Int right = min(left + 1, size - 1);
                  Int leftEntry = at(left);
                  Int child =
                      select(precedes(leftEntry, at(right)), right, left);
                  Int childEntry = at(child);
                  moved = precedes(entry, childEntry);
                  b.when(moved, [&] {
                    b.writeIndex(slots, hole, childEntry);
                    hole = child;
                  });
                });
    b.writeIndex(slots, hole, entry);
  }

  void build(const Int &size) const {
    b.loop<Int>(0, size / 2, 1, [&](const Int &i) {
      Int root = size / 2 - 1 - i;
      sink(at(root), root, size);
    });
  }

  void sort(const Int &size) const {
    b.loop<Int>(1, size, 1, [&](const Int &i) {
      Int last = at(size - i);
      b.writeIndex(slots, size - i, at(0));
      sink(last, 0, size - i);
    });
  }

private:
  TensorBuilder &b;
  Var<Tensor> &slots;
  Precedes precedes;
};
} // namespace

/// Whether score `x` is greater than `y`, with NaN above all.
static Pred isGreater(const UInt &x, const UInt &y, Type element) {
  if (isa<IntegerType>(element))
    return Int(x) > Int(y);
  Type wide = getSumType(element);
  Float first = floatFromBits(x, element).to(wide);
  Float second = floatFromBits(y, element).to(wide);
  return (!(first <= second)) &
         (second <= second.builder().real(wide, INFINITY));
}

Pred beats(const UInt &x, const UInt &y, Type element, const Pred &winsTie) {
  return isGreater(x, y, element) | (winsTie & !isGreater(y, x, element));
}

void selectFirst(TensorBuilder &b, Var<Tensor> &slots, const Int &kept,
                 const Int &count, Precedes precedes) {
  b.loop<Int>(0, kept, 1, [&](const Int &i) { b.writeIndex(slots, i, i); });
  Heap heap(b, slots, precedes);
  heap.build(kept);
  b.loop<Int>(kept, select(kept > 0, count, 0), 1, [&](const Int &i) {
    b.when(precedes(i, heap.at(0)), [&] { heap.sink(i, 0, kept); });
  });
}

void sortEntries(TensorBuilder &b, Var<Tensor> &slots, const Int &count,
                 Precedes precedes) {
  Heap heap(b, slots, precedes);
  heap.build(count);
  heap.sort(count);
}

} // namespace mlir::pluck
