//===- TopK.cpp - Top-k with a heap ---------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A row's indices are its own scratch. They form a heap with the worst entry on
// top, which each later score may replace, and heapsort then lists them: O(n
// log k) in all. The values are a gather by those indices.
//
//===----------------------------------------------------------------------===//

#include "Conversion/PluckToLinalg/TensorBuilder.h"

namespace mlir::pluck {

namespace {
struct Window {
  Int start, length;
};

/// Whether the first position is listed before the second.
using Precedes = function_ref<Pred(const Int &, const Int &)>;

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

static Window readWindow(TensorBuilder &b, TopKOp op, ArrayRef<Int> row,
                         const Int &size) {
  Int start = b.i64(0);
  if (op.getStarts())
    start = clamp(b.readIndex(op.getStarts(), row), 0, size);
  if (op.getLengths())
    return {start, clamp(b.readIndex(op.getLengths(), row), 0, size - start)};
  return {start, size - start};
}

static void checkWindows(TensorBuilder &b, TopKOp op, const Int &size) {
  SmallVector<Int> rows = b.dims(op.getScores());
  rows.pop_back();
  b.forEachIndex(rows, [&](ArrayRef<Int> row, const Int &position) {
    Window window = readWindow(b, op, row, size);
    auto check = [&](Value tensor, const Int &clamped, int kind) {
      if (!tensor)
        return;
      Int given = b.readIndex(tensor, row);
      b.reportFault(given != clamped, kind, position, given);
    };
    check(op.getStarts(), window.start, TopKOp::BadStart);
    check(op.getLengths(), window.length, TopKOp::BadLength);
  });
}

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

static APInt getWorstBits(Type element, bool smallest) {
  if (auto type = dyn_cast<FloatType>(element))
    return APFloat::getInf(type.getFloatSemantics(), !smallest)
        .bitcastToAPInt();
  unsigned width = element.getIntOrFloatBitWidth();
  return smallest ? APInt::getSignedMaxValue(width)
                  : APInt::getSignedMinValue(width);
}

SmallVector<Tensor> lowerToLinalg(TensorBuilder &b, TopKOp op) {
  int64_t axis = op.getAxis();
  Type element = op.getScores().getType().getElementType();
  Int size = b.dim(op.getScores(), axis);
  Int k = b.size(op.getK());
  if (b.reportsFaults())
    checkWindows(b, op, size);
  auto readScore = [&](ArrayRef<Int> row, const Int &position) {
    SmallVector<Int> at(row);
    at.insert(at.begin() + axis, position);
    return b.readBits(op.getScores(), at);
  };

  auto selectRow = [&](ArrayRef<Int> row, kernels::Registers<Tensor> &outputs) {
    Window window = readWindow(b, op, row, size);
    Int kept = min(window.length, k);
    auto byScore = [&](const Int &i, const Int &j) {
      UInt x = readScore(row, window.start + i);
      UInt y = readScore(row, window.start + j);
      if (op.getSmallest())
        std::swap(x, y);
      Pred winsTie = op.getTies() == Ties::First ? i < j : i > j;
      return isGreater(x, y, element) | (winsTie & !isGreater(y, x, element));
    };
    b.loop<Int>(0, k, 1, [&](const Int &i) {
      b.writeIndex(outputs[0], i, select(i < kept, i, -1));
    });
    Heap heap(b, outputs[0], byScore);
    heap.build(kept);
    b.loop<Int>(kept, select(kept > 0, window.length, 0), 1, [&](const Int &i) {
      b.when(byScore(i, heap.at(0)), [&] { heap.sink(i, 0, kept); });
    });
    if (op.getOrder() == Order::Value)
      heap.sort(kept);
    if (op.getOrder() == Order::Index) {
      auto byIndex = [](const Int &i, const Int &j) { return i < j; };
      Heap positions(b, outputs[0], byIndex);
      positions.build(kept);
      positions.sort(kept);
    }
  };
  Tensor indices = b.forEachRow(b.emptyResult(1), axis, selectRow).front();

  Tensor values = b.generate(b.emptyResult(0), [&](ArrayRef<Int> at, Value) {
    Int position = b.readIndex(indices.get(), at);
    SmallVector<Int> row(at);
    row.erase(row.begin() + axis);
    Var<UInt> bits = b.bits(getWorstBits(element, op.getSmallest()));
    b.when(position >= 0, [&] {
      bits = readScore(row, readWindow(b, op, row, size).start + position);
    });
    return b.fromBits(bits, element);
  });
  return {values, indices};
}

} // namespace mlir::pluck
