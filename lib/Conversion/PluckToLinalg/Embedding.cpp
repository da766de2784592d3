//===- Embedding.cpp - Lookups, bags and updates --------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each element of a bag loops over the bag's ids. Renorm and updates go through
// the distinct rows of the sorted ids, and write only those.
//
//===----------------------------------------------------------------------===//

#include "Conversion/PluckToLinalg/Ids.h"
#include "Kernels/Embedding/Norm.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::pluck {

template <>
SmallVector<Tensor> lowerToLinalg(TensorBuilder &b, EmbeddingLookupOp op) {
  Ids ids(b, BagOperands::of(op));
  return {b.gatherRows(b.emptyResult(0), op.getTable(), [&](ArrayRef<Int> at) {
    return ids.rule.getRow(b.readIndex(op.getIds(), at));
  })};
}

static Tensor reduceBags(TensorBuilder &b, const BagOperands &op) {
  Ids ids(b, op);
  return b.generate(b.emptyResult(0), [&](ArrayRef<Int> at, Value old) {
    bool isMax = op.mode == BagMode::Max;
    Var<Float> result =
        b.real(getSumType(old.getType()), isMax ? -INFINITY : 0);
    Var<Int> count = b.i64(0);
    EntryRange range = ids.getRange(at[0]);
    b.loop<Int>(range.begin, range.end, 1, [&](const Int &position) {
      Int row = ids.readRow(position);
      b.when(row >= 0, [&] {
        Float x = ids.weigh(position, b.readFloat(op.table, {row, at[1]}));
        result = isMax ? maximum(result, x) : result + x;
        count += 1;
      });
    });
    if (op.mode == BagMode::Mean)
      result = result / count.to<Float>(result.type());
    return select(count > 0, result, 0).to(old.getType()).get();
  });
}

template <>
SmallVector<Tensor> lowerToLinalg(TensorBuilder &b, EmbeddingBagOp op) {
  return {reduceBags(b, BagOperands::of(op))};
}

template <>
SmallVector<Tensor> lowerToLinalg(TensorBuilder &b, MoECombineOp op) {
  return {reduceBags(b, BagOperands::of(op))};
}

/// The table as the op's result, before any change.
template <typename OpTy>
static Tensor getOldTable(TensorBuilder &b, OpTy op) {
  return {b, b.createOrFold<tensor::CastOp>(op.getUpdated().getType(),
                                            op.getTable())};
}

template <>
SmallVector<Tensor> lowerToLinalg(TensorBuilder &b, EmbeddingRenormOp op) {
  Ids ids(b, BagOperands::of(op));
  auto limit = kernels::NormLimit::of(op);
  Type element = getElementTypeOrSelf(op.getTable());
  Int width = b.dim(op.getTable(), 1);
  SortedIds sorted(ids);
  Var<Tensor> table = getOldTable(b, op);
  sorted.forEachRun([&](const Int &row, const EntryRange &) {
    Var<Float> parts = b.real(getSumType(element), 0);
    b.loop<Int>(0, width, 1, [&](const Int &i) {
      parts = limit.combine(parts,
                            limit.getPart(b.readFloat(table.get(), {row, i})));
    });
    limit.whenAbove(parts, [&](const Float &factor) {
      b.loop<Int>(0, width, 1, [&](const Int &i) {
        b.write(
            table, {row, i},
            (b.readFloat(table.get(), {row, i}) * factor).to(element).get());
      });
    });
  });
  return {table};
}

template <>
SmallVector<Tensor> lowerToLinalg(TensorBuilder &b, EmbeddingUpdateOp op) {
  Ids ids(b, BagOperands::of(op));
  Type element = getElementTypeOrSelf(op.getTable());
  Int width = b.dim(op.getTable(), 1);
  Value values = b.flatten(op.getValues(), op.getIds().getType().getRank());
  SortedIds sorted(ids);
  Var<Tensor> table = getOldTable(b, op);
  auto add = [&](const Int &row, const EntryRange &run, const Int &column) {
    Var<Float> sum = b.real(getSumType(element), 0);
    b.loop<Int>(run.begin, run.end, 1, [&](const Int &i) {
      sum += b.readFloat(values, {sorted.getPosition(i), column});
    });
    if (op.getDynamicScale())
      sum *= Float(b, op.getDynamicScale()).to(sum.type());
    if (FloatAttr scale = op.getStaticScaleAttr())
      sum *= b.real(sum.type(), scale.getValueAsDouble());
    return (b.readFloat(table.get(), {row, column}) + sum).to(element).get();
  };
  sorted.forEachRun([&](const Int &row, const EntryRange &run) {
    Int last = sorted.getPosition(run.end - 1);
    b.loop<Int>(0, width, 1, [&](const Int &column) {
      Value updated = op.getMode() == UpdateMode::Add
                          ? add(row, run, column)
                          : b.read(values, {last, column});
      b.write(table, {row, column}, updated);
    });
  });
  return {table};
}

} // namespace mlir::pluck
