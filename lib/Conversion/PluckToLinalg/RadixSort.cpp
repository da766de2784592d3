//===- RadixSort.cpp - A stable sort by bytes -----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/PluckToLinalg/RadixSort.h"

namespace mlir::pluck {

/// Each pass takes one digit, from the lowest, and goes from one half of
/// `order` to the other.
Int radixSort(TensorBuilder &b, Var<Tensor> &order, const Int &count,
              const Int &bits, int digitBits,
              function_ref<Int(const Int &)> keyOf) {
  Int passes = ceilDiv(bits, digitBits), bins = b.i64(1 << digitBits);
  b.loop<Int>(0, count, 1, [&](const Int &i) { b.writeIndex(order, i, i); });
  Var<Tensor> next = b.scratch(b.getI64Type(), bins);
  b.loop<Int>(0, passes, 1, [&](const Int &pass) {
    Int from = pass % 2 * count;
    auto advance = [&](const Int &number) {
      Int digit = keyOf(number) >> digitBits * pass & (bins - 1);
      Int slot = b.readIndex(next.get(), digit);
      b.writeIndex(next, digit, slot + 1);
      return slot;
    };
    next = b.fill(next, b.i64(0).get());
    b.loop<Int>(0, count, 1, [&](const Int &number) { advance(number); });
    Var<Int> start = count - from;
    b.loop<Int>(0, bins, 1, [&](const Int &digit) {
      Int size = b.readIndex(next.get(), digit);
      b.writeIndex(next, digit, start);
      start += size;
    });
    b.loop<Int>(0, count, 1, [&](const Int &i) {
      Int number = b.readIndex(order.get(), from + i);
      b.writeIndex(order, advance(number), number);
    });
  });
  return passes % 2 * count;
}

} // namespace mlir::pluck
