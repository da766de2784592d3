//===- Ids.cpp - Ids and their bags, on tensors ---------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/PluckToLinalg/Ids.h"

#include "Conversion/PluckToLinalg/RadixSort.h"
#include "Conversion/PluckToLinalg/RowSums.h"

namespace mlir::pluck {

Ids::Ids(TensorBuilder &b, const BagOperands &operands, bool checksIds)
    : b(b), op(operands), rule{op, op.offset ? b.size(op.offset) : b.i64(0),
                               op.rows ? b.size(op.rows) : b.dim(op.table, 0)},
      count(b.countElements(op.ids)), bags(count),
      targetRows(op.update.isStep ? b.dim(op.table, 0) : rule.rows),
      update(kernels::IdRule::getUpdateClauses(op)), bagSize(b.i64(1)) {
  if (op.offsets)
    bags = b.dim(op.offsets, 0) - 1;
  if (op.areSlots) {
    bags = b.dim(op.ids, 0);
    bagSize = b.dim(op.ids, 1);
  }
  int64_t rank = cast<ShapedType>(op.ids.getType()).getRank();
  flatIds = b.flatten(op.ids, rank);
  if (op.weights)
    flatWeights = b.flatten(op.weights, rank);
  if (!b.reportsFaults())
    return;
  if (checksIds)
    check({b.i64(0), count});
  if (op.update.isStep && !update.offset)
    b.checkEach(
        b.i64(0), select(rule.rows > targetRows, count, 0),
        BagOperands::BadUpdateId, b.i64(0),
        [&](const Int &position) { return readRowInBag(position); },
        [&](const Int &row) { return getUpdateRule().isFault(row); });
  if (!op.offsets)
    return;
  auto offsetAt = [&](const Int &i) { return b.readIndex(op.offsets, i); };
  // Valid offsets take only this first loop, which LLVM can vectorize.
  Var<Pred> anyBad = (offsetAt(b.i64(0)) != 0) | (offsetAt(bags) != count);
  b.loop<Int>(0, bags, 1, [&](const Int &i) {
    Int offset = offsetAt(i);
    anyBad |= offsetAt(i + 1) < offset;
  });
  b.loop<Int>(0, select(anyBad, bags + 1, 0), 1, [&](const Int &i) {
    Int previous = offsetAt(max(i - 1, 0)), offset = offsetAt(i);
    b.reportFault(
        kernels::IdRule::isBadOffset(i, previous, offset, bags, count),
        BagOperands::BadOffset, i, offset);
  });
}

Int Ids::readRowInBag(const Int &position) const {
  Int row = readRow(position);
  if (!op.offsets)
    return row;
  Pred isAfterStart = position >= readOffset(0);
  return select(isAfterStart & (position < readOffset(bags)), row, -1);
}

Int Ids::readTargetRow(const Int &position) const {
  Int row = readRowInBag(position);
  return op.update.isStep ? getUpdateRule().getRow(row) : row;
}

void Ids::check(const EntryRange &range) const {
  if (b.reportsFaults())
    b.checkEach(
        range.begin, range.end, BagOperands::BadId, b.i64(0),
        [&](const Int &position) { return read(position); },
        [&](const Int &id) { return rule.isFault(id); });
}

void Ids::prefetchAfter(const Int &position, const Int &end, const Int &first,
                        const Int &columns) const {
  constexpr int64_t kDistance = 32, kWideBits = 4096;
  if (!b.prefetches)
    return;
  // A prefetch outside the table does nothing, so the id needs no check.
  Int distance = select(
      columns >=
          kWideBits / getElementTypeOrSelf(op.table).getIntOrFloatBitWidth(),
      b.i64(kDistance / 2), kDistance);
  Int row = read(position + min(distance, count - end)) - rule.first;
  prefetchRow(b, op.table, {row, first}, columns);
}

EntryRange Ids::getRange(const Int &bag) const {
  if (!op.offsets)
    return {bag * bagSize, (bag + 1) * bagSize};
  Int begin = readOffset(bag);
  return {begin, readOffset(bag + 1)};
}

Int Ids::findBag(const Int &position) const {
  if (!op.offsets)
    return position / max(bagSize, 1);
  return Int(findLast(UInt(bags), [&](const UInt &bag) {
    return readOffset(Int(bag)) <= position;
  }));
}

Float Ids::weigh(const Int &position, const Float &x) const {
  return op.weights ? multiplyForSum(
                          x, b.readFloat(flatWeights, position).to(x.type()))
                    : x;
}

SortedIds::SortedIds(const Ids &ids) : b(ids.b), ids(ids) {
  keys = b.tabulate(ids.count, [&](const Int &position) {
    return Int(min(UInt(ids.readTargetRow(position)), UInt(ids.targetRows)));
  });
  Var<Tensor> positions = b.scratch(b.getI64Type(), 2 * ids.count);
  first =
      radixSort(b, positions, ids.count, Int(bitLength(UInt(ids.targetRows))),
                /*digitBits=*/10, [&](const Int &position) {
                  return b.readIndex(keys, position);
                });
  order = positions.get();
}

Value SortedIds::findStarts() const {
  Var<Tensor> starts = b.scratch(b.getI64Type(), ids.rule.rows + 1);
  Var<Int> row = b.i64(0);
  auto startUpTo = [&](const Int &last, const Int &start) {
    b.loop<Int>(row, last + 1, 1,
                [&](const Int &i) { b.writeIndex(starts, i, start); });
    row = last + 1;
  };
  b.loop<Int>(0, ids.count, 1, [&](const Int &i) { startUpTo(getRow(i), i); });
  startUpTo(ids.rule.rows, ids.count);
  return starts.get();
}

Int SortedIds::countBelow(const Int &row) const {
  return Int(findLast(UInt(ids.count + 1), [&](const UInt &count) {
    return getRow(Int(count) - 1) < row;
  }));
}

void SortedIds::forEachRun(
    const EntryRange &range,
    function_ref<void(const Int &, const EntryRange &)> body) const {
  Var<Int> begin = range.begin;
  b.loop<Int>(range.begin, range.end, 1, [&](const Int &i) {
    Int row = getRow(i);
    b.when((i + 1 == range.end) | (getRow(min(i + 1, range.end - 1)) != row),
           [&] {
             body(row, {begin, i + 1});
             begin = i + 1;
           });
  });
}

} // namespace mlir::pluck
