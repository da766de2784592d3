//===- EmbeddingGradient.cpp - Gradients of lookups and bags --------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The ids are sorted by row, and each row of a gradient sums those of its ids.
//
//===----------------------------------------------------------------------===//

#include "Conversion/PluckToLinalg/GradientTerms.h"
#include "Conversion/PluckToLinalg/Lowerings.h"
#include "Conversion/PluckToLinalg/RowSums.h"

namespace mlir::pluck {

/// Fills `result`, whose row r sums the sorted ids from `starts[r]` to
/// `starts[r + 1]`.
static Tensor sumRuns(TensorBuilder &b, const Ids &ids, const SortedIds &sorted,
                      Value starts, const Tensor &result) {
  GradientTerms terms(ids, sorted);
  auto getRange = [&](const Int &row) -> EntryRange {
    Int begin = b.readIndex(starts, row);
    return {begin, b.readIndex(starts, row + 1)};
  };
  auto getTerm = [&](const Int &i, const Int &column) {
    return terms.get(i, column);
  };
  return RowSums{getRange, [&](const Int &) { return b.boolean(true); },
                 getTerm, ids.op.scaleGradByFreq ? BagMode::Mean : BagMode::Sum}
      .build(b, result);
}

static SmallVector<Tensor> lowerDense(TensorBuilder &b, const BagOperands &op) {
  Ids ids(b, op);
  SortedIds sorted(ids);
  Value starts = sorted.findStarts();
  return {sumRuns(b, ids, sorted, starts, b.emptyResult(0))};
}

static SmallVector<Tensor> lowerSparse(TensorBuilder &b,
                                       const BagOperands &op) {
  Ids ids(b, op);
  SortedIds sorted(ids);
  Tensor unset = b.emptyResult(0);
  Var<Tensor> rowIds = b.fill(
      unset, b.constant<Int>(getElementTypeOrSelf(unset.type()), -1).get());
  Int all = sorted.countBelow(ids.rule.rows);
  Var<Tensor> starts =
      b.fill(b.scratch(b.getI64Type(), ids.count + 1), all.get());
  Var<Int> slot = b.i64(0);
  sorted.forEachRun([&](const Int &row, const EntryRange &run) {
    b.writeIndex(rowIds, slot, row);
    b.writeIndex(starts, slot, run.begin);
    slot += 1;
  });
  Tensor rows = sumRuns(b, ids, sorted, starts.get(), b.emptyResult(1));
  Tensor count = b.emptyResult(2);
  return {rowIds, rows,
          b.fill(count, slot.to(getElementTypeOrSelf(count.type())).get())};
}

static SmallVector<Tensor> lowerForWeights(TensorBuilder &b,
                                           const BagOperands &op) {
  Ids ids(b, op);
  return {b.generate(b.emptyResult(0), [&](ArrayRef<Int> at, Value old) {
    Int position = op.areSlots ? ids.getRange(at[0]).begin + at[1] : at[0];
    Int row = ids.readRowInBag(position);
    Var<Float> sum = b.real(getSumType(getElementTypeOrSelf(op.grad)), 0);
    b.when(row >= 0, [&] {
      Int bag = ids.findBag(position);
      b.loop<Int>(0, b.dim(op.grad, 1), 1, [&](const Int &i) {
        Float gradient = b.readFloat(op.grad, {bag, i});
        sum = addProduct(sum, gradient, b.readFloat(op.table, {row, i}));
      });
    });
    return sum.to(old.getType()).get();
  })};
}

template <>
SmallVector<Tensor>
lowerTableOp<EmbeddingLookupGradOp>(TensorBuilder &b, const BagOperands &op,
                                    EmbeddingLookupGradOp::Adaptor) {
  return lowerDense(b, op);
}
template <>
SmallVector<Tensor>
lowerTableOp<EmbeddingBagGradOp>(TensorBuilder &b, const BagOperands &op,
                                 EmbeddingBagGradOp::Adaptor) {
  return lowerDense(b, op);
}
template <>
SmallVector<Tensor> lowerToLinalg(TensorBuilder &b, MoECombineGradOp op) {
  return lowerDense(b, BagOperands::of(op));
}
template <>
SmallVector<Tensor> lowerTableOp<EmbeddingLookupSparseGradOp>(
    TensorBuilder &b, const BagOperands &op,
    EmbeddingLookupSparseGradOp::Adaptor) {
  return lowerSparse(b, op);
}
template <>
SmallVector<Tensor>
lowerTableOp<EmbeddingBagSparseGradOp>(TensorBuilder &b, const BagOperands &op,
                                       EmbeddingBagSparseGradOp::Adaptor) {
  return lowerSparse(b, op);
}
template <>
SmallVector<Tensor>
lowerTableOp<EmbeddingBagWeightsGradOp>(TensorBuilder &b, const BagOperands &op,
                                        EmbeddingBagWeightsGradOp::Adaptor) {
  return lowerForWeights(b, op);
}
template <>
SmallVector<Tensor> lowerToLinalg(TensorBuilder &b,
                                  MoECombineWeightsGradOp op) {
  return lowerForWeights(b, BagOperands::of(op));
}

} // namespace mlir::pluck
