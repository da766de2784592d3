//===- Ids.cpp - Ids and their bags, on tensors ---------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/PluckToLinalg/Ids.h"

#include "Conversion/PluckToLinalg/Selection.h"

namespace mlir::pluck {

Ids::Ids(TensorBuilder &b, const BagOperands &operands)
    : b(b), op(operands), rule{op, op.offset ? b.size(op.offset) : b.i64(0),
                               op.rows ? b.size(op.rows) : b.dim(op.table, 0)},
      count(b.countElements(op.ids)), bags(count), bagSize(b.i64(1)) {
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
  b.loop<Int>(0, count, 1, [&](const Int &position) {
    Int id = b.readIndex(flatIds, position);
    b.reportFault(rule.isFault(id), BagOperands::BadId, position, id);
  });
  if (op.offsets)
    b.loop<Int>(0, bags + 1, 1, [&](const Int &i) {
      Int previous = b.readIndex(op.offsets, max(i - 1, 0));
      Int offset = b.readIndex(op.offsets, i);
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
  return op.weights ? x * b.readFloat(flatWeights, position).to(x.type()) : x;
}

SortedIds::SortedIds(const Ids &ids) : b(ids.b), ids(ids) {
  keys = b.tabulate(ids.count, [&](const Int &position) {
    return Int(min(UInt(ids.readRowInBag(position)), UInt(ids.rule.rows)));
  });
  Var<Tensor> positions = Tensor(
      b, b.tabulate(ids.count, [](const Int &position) { return position; }));
  sortEntries(b, positions, ids.count, [&](const Int &i, const Int &j) {
    Int x = b.readIndex(keys, i);
    Int y = b.readIndex(keys, j);
    return (x < y) | ((x == y) & (i < j));
  });
  order = positions.get();
}

Int SortedIds::countBelow(const Int &row) const {
  return Int(findLast(UInt(ids.count + 1), [&](const UInt &count) {
    return getRow(Int(count) - 1) < row;
  }));
}

void SortedIds::forEachRun(
    function_ref<void(const Int &, const EntryRange &)> body) const {
  Int count = countBelow(ids.rule.rows);
  Var<Int> begin = b.i64(0);
  b.loop<Int>(0, count, 1, [&](const Int &i) {
    Int row = getRow(i);
    b.when((i + 1 == count) | (getRow(min(i + 1, count - 1)) != row), [&] {
      body(row, {begin, i + 1});
      begin = i + 1;
    });
  });
}

} // namespace mlir::pluck
