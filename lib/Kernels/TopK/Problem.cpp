//===- Problem.cpp - The operands of a top-k, as kernels see them ---------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// What all top-k kernels share. `TopKProblem` has the op's sizes on the host.
// `TopKRow` clamps a row's window, loads its scores or computes them with a
// fused load region, and writes the results through a fused store region. It
// recovers a score from its rank, and reads it again only where the rank lost
// some of its bits.
//
// Each kernel brings its own thread mapping. No shared memory.
//
//===----------------------------------------------------------------------===//

#include "Kernels/TopK/Problem.h"

#include "Kernels/Elements/Fused.h"
#include "Kernels/Primitives/OnlineSoftmax.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::pluck::kernels {

TopKProblem::TopKProblem(Host &host, DispatchOp dispatch,
                         const TopKOp::Adaptor &given)
    : host(host), policy(host.getPolicies().topK), dispatch(dispatch),
      op(given), element(getElementTypeOrSelf(op.getScores())),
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
  Division division = k.divide(row, problem.stride);
  outer = Int(division.quotient);
  inner = Int(division.remainder);
  readWindow();
  length = length.to(positionBits);
  firstScore = (outer * k.arg(problem.rowSize) + start) * stride + inner;
  if (!isComputed())
    scores = k.input(problem.op.getScores()) + firstScore;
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

SmallVector<Int> TopKRow::getIndices(const Int &alongAxis) const {
  Value all = problem.op.getScores();
  SmallVector<Int> indices(cast<MemRefType>(all.getType()).getRank(),
                           alongAxis);
  UInt rest(row);
  for (auto i = static_cast<int64_t>(indices.size()) - 1; i >= 0; --i) {
    if (i == problem.axis)
      continue;
    Division division = k.divide(rest, problem.host.dim(all, i));
    indices[i] = Int(i == 0 ? rest : division.remainder);
    rest = division.quotient;
  }
  return indices;
}

UInt TopKRow::getPhase() const {
  return isComputed() ? firstScore.to<UInt>(32)
                      : scores.getAddress().to(32) / problem.elementBytes;
}

UInt TopKRow::loadScore(const UInt &position) const {
  Int at = position.to<Int>(64);
  if (!isComputed())
    return scores[at * k.arg(problem.stride)];
  return FusedRun(k, problem.dispatch.getLoad(), problem.op.getScores(),
                  getIndices(start + at), 1)
      .compute()
      .front();
}

UInt TopKRow::loadUnit(const UInt &first, int count, const UInt &units,
                       int more) const {
  if (!isComputed())
    return ((scores + first).asUnits(count * problem.elementBytes) +
            units)[more];
  Int at = start + first.to<Int>(64) + units.to<Int>(64) * count + more * count;
  // Rows along the last dimension of a tensor that ends in ones are contiguous
  // too.
  SmallVector<UInt> elements;
  if (problem.axis + 1 ==
      cast<MemRefType>(problem.op.getScores().getType()).getRank())
    elements = FusedRun(k, problem.dispatch.getLoad(), problem.op.getScores(),
                        getIndices(at), count)
                   .compute();
  for (auto i = static_cast<int>(elements.size()); i < count; ++i)
    elements.push_back(loadScore(UInt(at - start + i)));
  return pack(elements);
}

void TopKRow::writeEntry(const Int &slot, const UInt &bits,
                         const Int &position) const {
  DispatchOp dispatch = problem.dispatch;
  Int at = (outer * k.arg(problem.k) + slot) * k.arg(problem.stride) + inner;
  ValueRange outputs = dispatch.getOutputs();
  UInt elements[] = {bits, position.to<UInt>(getElementTypeOrSelf(outputs[1]))};
  for (unsigned i : {0, 1})
    if (dispatch.writes(i))
      k.output(outputs[i]).store(at, elements[i]);
  if (!dispatch.getStore().empty())
    FusedRun(k, dispatch.getStore(), outputs[0], getIndices(slot), 1)
        .store(dispatch, {elements[0], elements[1]});
}

void TopKRow::finishSoftmaxes(const UInt &lanes, const Pred &exists) const {
  for (auto [i, output] : llvm::enumerate(problem.dispatch.getOutputs()))
    if (problem.dispatch.takesSoftmax(i))
      warpSoftmax(k, k.output(output) + row * k.arg(problem.k),
                  getElementTypeOrSelf(output),
                  select(exists, k.arg(problem.k), 0), lanes);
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
