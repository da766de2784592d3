//===- TopK.cpp - Top-k with a heap ---------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A row's indices are the scratch of its selection. The values are a gather by
// those indices.
//
//===----------------------------------------------------------------------===//

#include "Conversion/PluckToLinalg/Selection.h"

namespace mlir::pluck {

namespace {
struct Window {
  Int start, length;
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

APInt getWorstBits(Type element, bool smallest) {
  if (auto type = dyn_cast<FloatType>(element))
    return APFloat::getInf(type.getFloatSemantics(), !smallest)
        .bitcastToAPInt();
  unsigned width = element.getIntOrFloatBitWidth();
  return smallest ? APInt::getSignedMaxValue(width)
                  : APInt::getSignedMinValue(width);
}

template <>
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
      return beats(x, y, element, winsTie);
    };
    b.loop<Int>(kept, k, 1,
                [&](const Int &i) { b.writeIndex(outputs[0], i, b.i64(-1)); });
    selectFirst(b, outputs[0], kept, window.length, byScore);
    if (op.getOrder() == Order::Value)
      sortEntries(b, outputs[0], kept, byScore);
    if (op.getOrder() == Order::Index)
      sortEntries(b, outputs[0], kept,
                  [](const Int &i, const Int &j) { return i < j; });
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
