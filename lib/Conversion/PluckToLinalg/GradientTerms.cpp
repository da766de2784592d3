//===- GradientTerms.cpp - What each id adds to its row's gradient --------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/PluckToLinalg/GradientTerms.h"
#include "Conversion/PluckToLinalg/RowSums.h"
#include "Conversion/PluckToLinalg/Selection.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::pluck {

/// For each bag, the ids in it that have a row.
static Value countRows(TensorBuilder &b, const Ids &ids) {
  return b.tabulate(ids.bags, [&](const Int &bag) {
    Var<Int> count = b.i64(0);
    EntryRange range = ids.getRange(bag);
    b.loop<Int>(range.begin, range.end, 1, [&](const Int &position) {
      count += (ids.readRow(position) >= 0).to<Int>(64);
    });
    return Int(count);
  });
}

/// For each bag and column, the first position that holds the maximum.
static Value findWinners(TensorBuilder &b, const Ids &ids) {
  Value table = ids.op.table;
  Type element = getElementTypeOrSelf(table);
  return b
      .generate(
          b.scratch(b.getI64Type(), b.dims(ids.op.grad)),
          [&](ArrayRef<Int> at, Value) {
            Var<Int> winner = b.i64(-1);
            Var<UInt> best = b.bits(APInt(element.getIntOrFloatBitWidth(), 0));
            EntryRange range = ids.getRange(at[0]);
            b.loop<Int>(range.begin, range.end, 1, [&](const Int &position) {
              Int row = ids.readRow(position);
              b.when(row >= 0, [&] {
                UInt x = b.readBits(table, {row, at[1]});
                Pred wins =
                    (winner < 0) | beats(x, best, element, b.boolean(false));
                best = select(wins, x, best);
                winner = select(wins, position, winner);
              });
            });
            return winner.get();
          })
      .get();
}

/// Bags that overlap are cut short, so each position is written once.
static Value findBags(TensorBuilder &b, const Ids &ids) {
  Var<Tensor> bags = b.scratch(b.getI64Type(), ids.count);
  Var<Int> next = b.i64(0);
  b.loop<Int>(0, ids.bags, 1, [&](const Int &bag) {
    Int end = max(ids.getRange(bag).end, next);
    b.loop<Int>(next, end, 1, [&](const Int &position) {
      b.writeIndex(bags, position, bag);
    });
    next = end;
  });
  return bags.get();
}

GradientTerms::GradientTerms(const Ids &ids, const SortedIds &sorted)
    : b(ids.b), ids(ids), sorted(sorted) {
  const BagOperands &op = ids.op;
  grad = b.flatten(op.grad, cast<ShapedType>(op.grad.getType()).getRank() - 1);
  counts = op.mode == BagMode::Mean ? countRows(b, ids) : nullptr;
  winners = op.mode == BagMode::Max ? findWinners(b, ids) : nullptr;
  bags = op.offsets ? findBags(b, ids) : nullptr;
}

Float GradientTerms::get(const Int &i, const Int &column) const {
  Int position = sorted.getPosition(i);
  Int bag = bags ? b.readIndex(bags, position) : ids.findBag(position);
  Float term = ids.weigh(position, b.readFloat(grad, {bag, column}));
  if (counts)
    term = term / b.readIndex(counts, bag).to<Float>(term.type());
  if (winners)
    term = select(b.readIndex(winners, {bag, column}) == position, term, 0);
  return term;
}

void GradientTerms::prefetch(const Int &i) const {
  if (!bags)
    prefetchRow(b, grad, {ids.findBag(sorted.getPosition(i)), b.i64(0)},
                b.dim(grad, 1));
}

} // namespace mlir::pluck
