//===- TopK.cpp - Top-k with a heap ---------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A row keeps a heap of its k best entries, each a score's key and its position
// in one integer. Most scores are below the heap's top, and a loop without
// branches rules out 32 at a time. The values are a gather by the indices.
//
//===----------------------------------------------------------------------===//

#include "Conversion/PluckToLinalg/RowSums.h"
#include "Conversion/PluckToLinalg/Selection.h"
#include "mlir/Dialect/Math/IR/Math.h"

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

/// A signed integer that is greater for a better score.
static Int getKey(const UInt &bits, Type element, bool smallest) {
  Int key(bits);
  if (isa<FloatType>(element)) {
    kernels::Builder &b = bits.builder();
    Int most(b.bits(APInt::getSignedMaxValue(bits.width())));
    Int magnitude = key & most;
    key = select(magnitude >
                     Int(b.bits(getWorstBits(element, /*smallest=*/true))),
                 most, select(key < 0, 0 - magnitude, magnitude));
  }
  return smallest ? ~key : key;
}

namespace {
/// Packs a key above a position, so that the better entry is the greater.
struct Entries {
  explicit Entries(TopKOp op)
      : keyBits(op.getScores().getType().getElementTypeBitWidth()),
        prefersLast(op.getTies() == Ties::Last) {
    int64_t size = op.getScores().getType().getDimSize(op.getAxis());
    bool isShort = getElementTypeOrSelf(op.getIndices()).isInteger(32) ||
                   (size >= 0 && size <= INT32_MAX);
    bits = keyBits <= (isShort ? 32 : 16) ? 64 : 128;
    positionBits = std::min(bits - keyBits, 63U);
  }
  Int flip(const Int &position) const {
    return prefersLast ? position : position ^ getMask();
  }
  Int pack(const Int &key, const Int &position) const {
    return key.to(bits) << positionBits | flip(position).to(bits);
  }
  Int getKey(const Int &entry) const {
    return (entry >> positionBits).to(keyBits);
  }
  Int getPosition(const Int &entry) const {
    return flip(entry.to(64) & getMask());
  }
  int64_t getMask() const { return llvm::maxIntN(positionBits + 1); }

  unsigned keyBits, bits, positionBits;
  bool prefersLast;
};
} // namespace

/// Leaves the best `kept` of `count` scores in `slots`, as a heap.
static void selectBest(TensorBuilder &b, const Entries &entries,
                       Var<Tensor> &slots, const Heap &heap, const Int &kept,
                       const Int &count, function_ref<Int(const Int &)> keyAt) {
  constexpr int kChunk = 32;
  b.loop<Int>(0, kept, 1, [&](const Int &i) {
    b.writeIndex(slots, i, entries.pack(keyAt(i), i));
  });
  heap.build(kept);
  b.loop<Int>(kept, select(kept > 0, count, 0), kChunk, [&](const Int &first) {
    Int threshold = entries.getKey(heap.at(0));
    Var<UInt> passed = b.u32(0);
    b.when(
        first + kChunk <= count,
        [&] {
          b.loop<Int>(0, b.i64(kChunk), 1, [&](const Int &i) {
            Int key = keyAt(first + i);
            passed |= (entries.prefersLast ? key >= threshold : key > threshold)
                          .to<UInt>(32)
                      << i.to<UInt>(32);
          });
        },
        [&] { passed = (1 << (count - first).to<UInt>(32)) - 1; });
    b.whileLoop(
        [&] { return passed != 0; },
        [&] {
          Int i = first +
                  UInt(b, math::CountTrailingZerosOp::create(b, passed.get()))
                      .to<Int>(64);
          passed &= passed - 1;
          Int entry = entries.pack(keyAt(i), i);
          b.when(entry > heap.at(0), [&] { heap.sink(entry, 0, kept); });
        });
  });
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

  Entries entries(op);
  Type entryType = b.getIntegerType(entries.bits);
  // A small heap is the thread's own. Only larger ones need a row of scratch
  // each.
  Pred isSmall = k <= kLocalElements;
  auto selectRow = [&](ArrayRef<Int> row, kernels::Registers<Tensor> &outputs) {
    Window window = readWindow(b, op, row, size);
    Int kept = min(window.length, k);
    auto selectIn = [&](Var<Tensor> &slots) {
      auto isBetter = [](const Int &x, const Int &y) { return x > y; };
      Heap heap(b, slots, isBetter);
      selectBest(b, entries, slots, heap, kept, window.length,
                 [&](const Int &i) {
                   return getKey(readScore(row, window.start + i), element,
                                 op.getSmallest());
                 });
      if (op.getOrder() == Order::Value)
        heap.sort(kept);
      b.loop<Int>(0, kept, 1, [&](const Int &i) {
        b.writeIndex(outputs[0], i, entries.getPosition(heap.at(i)));
      });
    };
    b.when(
        isSmall,
        [&] {
          Var<Tensor> own =
              b.scratch(entryType, b.i64(k.known().value_or(kLocalElements)));
          selectIn(own);
        },
        [&] { selectIn(outputs[1]); });
    b.loop<Int>(kept, k, 1,
                [&](const Int &i) { b.writeIndex(outputs[0], i, b.i64(-1)); });
    if (op.getOrder() == Order::Index)
      sortEntries(b, outputs[0], kept,
                  [](const Int &i, const Int &j) { return i < j; });
  };
  SmallVector<Tensor> rows = {b.emptyResult(1)};
  if (SmallVector<Int> sizes = b.dims(rows[0].get()); isSmall.known() != 1) {
    sizes[axis] = select(isSmall, 0, k);
    rows.push_back(b.scratch(entryType, sizes));
  }
  Tensor indices = b.forEachRow(rows, axis, selectRow).front();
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
