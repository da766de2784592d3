//===- Problem.cpp - The operands of a top-k, as kernels see them ---------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Kernels/TopK/Problem.h"

#include "mlir/IR/TypeUtilities.h"

namespace mlir::pluck::kernels {

TopKProblem::TopKProblem(Host &host, DispatchOp dispatch)
    : host(host), dispatch(dispatch), op(dispatch.getAs<TopKOp>()),
      element(getElementTypeOrSelf(op.getScores())),
      elementBytes(static_cast<int>(element.getIntOrFloatBitWidth() / 8)),
      comparesPairs(element.isF16() ||
                    (element.isBF16() && host.getChip().comparesBF16)) {
  Value scores = op.getScores();
  int64_t rank = cast<MemRefType>(scores.getType()).getRank();
  axis = (static_cast<int64_t>(op.getDim()) + rank) % rank;
  stride = host.product(scores, axis + 1, rank);
  isStrided = stride.known() != 1;
  rows = host.product(scores, 0, axis) * stride;
  rowSize = host.dim(scores, axis);
  k = host.sizeClause(op.getDynamicK(), op.getStaticKAttr());
  kept = op.getLengths() ? min(k, rowSize) : k;
}

TopKRow::TopKRow(TopKProblem &problem, Kernel &k, const UInt &row,
                 unsigned positionBits)
    : problem(problem), k(k),
      code(problem.element, problem.op.getSmallest(),
           problem.op.getTies() == Ties::Last,
           k.arg(problem.rowSize).to<UInt>(positionBits)),
      row(row) {
  Int stride = k.arg(problem.stride);
  outer = Int(row / UInt(stride));
  inner = Int(row % UInt(stride));
  readWindow();
  length = length.to(positionBits);
  scores = k.input(problem.op.getScores()) +
           ((outer * k.arg(problem.rowSize) + start) * stride + inner);
}

void TopKRow::readWindow() {
  Int size = k.arg(problem.rowSize);
  start = k.i64(0);
  if (Value starts = problem.op.getStarts()) {
    Int given = k.input(starts).loadIndex(row);
    start = clamp(given, 0, size);
    k.reportFault(given != start, TopKOp::BadStart, row, given);
  }
  Int rest = size - start;
  if (Value lengths = problem.op.getLengths()) {
    Int given = k.input(lengths).loadIndex(row);
    rest = clamp(given, 0, rest);
    k.reportFault(given != rest, TopKOp::BadLength, row, given);
  }
  length = UInt(rest);
}

UInt TopKRow::applyRegion(Region &region, const UInt &bits,
                          const Int &alongAxis) const {
  if (region.empty())
    return bits;
  SmallVector<Value> arguments(region.getNumArguments());
  bool isFloat = isa<FloatType>(problem.element);
  arguments[0] =
      isFloat ? floatFromBits(bits, problem.element).get() : bits.get();
  UInt rest(row);
  for (int64_t i = region.getNumArguments() - 2; i >= 0; --i) {
    UInt index(alongAxis);
    if (i != problem.axis) {
      UInt size(k.arg(problem.host.dim(problem.op.getScores(), i)));
      index = rest % size;
      rest = rest / size;
    }
    arguments[i + 1] = index.to(k.getIndexType()).get();
  }
  Value result = k.inlineRegion(region, arguments);
  return isFloat ? bitsOf({k, result}) : UInt(k, result);
}

UInt TopKRow::loadScore(const UInt &position) const {
  Int at = position.to<Int>(64);
  return applyRegion(problem.dispatch.getLoad(),
                     scores[at * k.arg(problem.stride)], start + at);
}

UInt TopKRow::finishLoad(const UInt &unit, const UInt &position) const {
  Region &region = problem.dispatch.getLoad();
  if (region.empty())
    return unit;
  SmallVector<UInt> elements = unpack(unit, problem.elementBytes * 8);
  for (auto [i, bits] : llvm::enumerate(elements))
    bits = applyRegion(region, bits, start + (position + i).to<Int>(64));
  return pack(elements);
}

void TopKRow::writeEntry(const Int &slot, const UInt &bits,
                         const Int &position) const {
  Int at = (outer * k.arg(problem.k) + slot) * k.arg(problem.stride) + inner;
  k.output(problem.dispatch.getOutputs()[0])
      .store(at, applyRegion(problem.dispatch.getStore(), bits, slot));
  Buffer indices = k.output(problem.dispatch.getOutputs()[1]);
  indices.store(at, position.to<UInt>(indices.getElementType()));
}

void TopKRow::write(const UInt &slot, const UInt &rank) const {
  Pred isPadding = k.boolean(problem.hasWindows()) & (rank == 0);
  UInt key = code.upperHalf(rank);
  UInt position = code.getPosition(rank);
  Var<UInt> bits = select(isPadding, code.getWorstScore(), code.getScore(key));
  k.when(code.losesBits(key) & !isPadding, [&] { bits = loadScore(position); });
  writeEntry(slot.to<Int>(64), bits,
             select(isPadding, -1, position.to<Int>(64)));
}

void TopKRow::pad(const UInt &first, const UInt &step) const {
  if (problem.hasWindows())
    k.loop<Int>(first.to<Int>(64), k.arg(problem.k), step.to<Int>(64),
                [&](const Int &slot) {
                  writeEntry(slot, code.getWorstScore(), k.i64(-1));
                });
}

UInt TopKRow::toListOrder(const UInt &rank) const {
  return problem.op.getOrder() == Order::Index ? code.toPositionOrder(rank)
                                               : rank;
}

UInt TopKRow::fromListOrder(const UInt &rank) const {
  return problem.op.getOrder() == Order::Index ? code.fromPositionOrder(rank)
                                               : rank;
}

} // namespace mlir::pluck::kernels
