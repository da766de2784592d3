//===- Candidates.cpp - Selects the greatest of many keys -----------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/PluckToLinalg/Candidates.h"

#include "Conversion/PluckToLinalg/RadixSort.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::pluck {

/// Counts of 32 bits fill a vector with twice as many.
Int Candidates::countIf(const Int &count,
                        function_ref<Pred(const Int &)> holds) const {
  constexpr int64_t kStretch = 1 << 30;
  Var<Int> total = b.i64(0);
  b.loop<Int>(0, count, kStretch, [&](const Int &first) {
    Var<UInt> part = b.u32(0);
    b.loop<Int>(first, min(first + kStretch, count), 1,
                [&](const Int &i) { part += holds(i).to<UInt>(32); });
    total += part.to<Int>(64);
  });
  return total;
}

Int Candidates::prune(const Int &count) {
  UInt sign = b.bits(APInt::getSignMask(
      getElementTypeOrSelf(keys.type()).getIntOrFloatBitWidth()));
  Var<Int> threshold = Int(sign), passing = count;
  Var<UInt> bit = sign;
  b.whileLoop([&] { return (bit != 0) & (passing != kept); },
              [&] {
                Int higher = threshold ^ Int(bit);
                Int found = countIf(
                    count, [&](const Int &i) { return getKey(i) >= higher; });
                threshold = select(found >= kept, higher, threshold);
                passing = select(found >= kept, found, passing);
                bit = bit >> 1;
              });
  Var<Int> ties = kept, next = b.i64(0);
  b.when(passing != kept, [&] {
    ties -= countIf(count, [&](const Int &i) { return getKey(i) > threshold; });
  });
  b.loop<Int>(0, count, 1, [&](const Int &i) {
    Int key = getKey(i);
    b.write(keys, next, key.get());
    b.write(positions, next, b.read(positions.get(), i));
    next += ((key > threshold) | ((key == threshold) & (ties > 0))).to<Int>(64);
    ties -= (key == threshold).to<Int>(64);
  });
  return threshold;
}

void Candidates::collect(const Int &length,
                         function_ref<Int(const Int &)> keyAt) {
  Int capacity = getCapacity(kept);
  auto put = [&](const Int &slot, const Int &position) {
    b.write(keys, slot, keyAt(position).get());
    b.writeIndex(positions, slot, position);
  };
  Var<Int> count = min(length, capacity), next = count;
  b.loop<Int>(0, count, 1, [&](const Int &i) { put(i, i); });
  b.whileLoop([&] { return count > kept; },
              [&] {
                Int threshold = prune(count);
                count = kept;
                b.whileLoop(
                    [&] { return (next < length) & (count < capacity); },
                    [&] {
                      Var<UInt> passed = b.u32(0);
                      auto test = [&](const Int &size) {
                        b.loop<Int>(0, size, 1, [&](const Int &i) {
                          passed |= (keyAt(next + i) > threshold).to<UInt>(32)
                                    << i.to<UInt>(32);
                        });
                      };
                      b.when(
                          next + kChunk <= length, [&] { test(b.i64(kChunk)); },
                          [&] { test(length - next); });
                      b.whileLoop(
                          [&] { return passed != 0; },
                          [&] {
                            put(count,
                                next +
                                    UInt(b, math::CountTrailingZerosOp::create(
                                                b, passed.get()))
                                        .to<Int>(64));
                            count += 1;
                            passed &= passed - 1;
                          });
                      next += kChunk;
                    });
              });
}

/// A few are ranked by counting, and more are sorted.
void Candidates::listByKey(Var<Tensor> &output) {
  constexpr int kMostToCount = 128;
  auto rank = [&] {
    b.loop<Int>(0, kept, 1, [&](const Int &i) {
      Int key = getKey(i);
      Var<UInt> better = b.u32(0);
      b.loop<Int>(0, kept, 1, [&](const Int &j) {
        Int other = getKey(j);
        better += ((other > key) | ((other == key) & (j.to(32) < i.to(32))))
                      .to<UInt>(32);
      });
      b.write(output, better.to<Int>(64), b.read(positions.get(), i));
    });
  };
  auto sort = [&] {
    auto width = static_cast<int64_t>(
        getElementTypeOrSelf(keys.type()).getIntOrFloatBitWidth());
    b.loop<Int>(0, kept, 1, [&](const Int &i) {
      b.write(output, i, b.read(positions.get(), i));
    });
    Int sorted = radixSort(
        b, positions, kept, b.i64(width), /*digitBits=*/8,
        [&](const Int &i) { return getKey(i).to(64) ^ llvm::maxIntN(width); });
    b.loop<Int>(sorted, sorted + kept, 1, [&](const Int &i) {
      b.write(positions, i,
              b.read(output.get(), b.readIndex(positions.get(), i)));
    });
    b.loop<Int>(0, kept, 1, [&](const Int &i) {
      b.write(output, i, b.read(positions.get(), sorted + i));
    });
  };
  b.when(kept <= kMostToCount, rank, sort);
}

} // namespace mlir::pluck
