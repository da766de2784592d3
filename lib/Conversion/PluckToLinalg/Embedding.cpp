//===- Embedding.cpp - Lookups, bags and updates --------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A bag is a sum of gathered rows. Renorm goes through the distinct
// rows of the sorted ids, and writes only those.
//
//===----------------------------------------------------------------------===//

#include "Builder/Rules/Norm.h"
#include "Conversion/PluckToLinalg/Ids.h"
#include "Conversion/PluckToLinalg/Lowerings.h"
#include "Conversion/PluckToLinalg/RowSums.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::pluck {

template <>
SmallVector<Tensor>
lowerTableOp<EmbeddingLookupOp>(TensorBuilder &b, const BagOperands &op,
                                EmbeddingLookupOp::Adaptor) {
  Ids ids(b, op);
  auto rowAt = [&](ArrayRef<Int> at) {
    return ids.rule.getRow(b.readIndex(op.ids, at));
  };
  if (!b.prefetches)
    return {b.gatherRows(b.emptyResult(0), op.table, rowAt)};
  SmallVector<Int> sizes = b.dims(op.ids);
  return b.forEachRow(
      b.emptyResult(0), static_cast<int64_t>(sizes.size()),
      [&](ArrayRef<Int> at, kernels::Registers<Tensor> &outputs) {
        Int position = b.i64(0);
        for (auto [index, size] : llvm::zip(at, sizes))
          position = position * size + index;
        ids.prefetchAfter(position, position + 1, b.i64(0), b.dim(op.table, 1));
        Int row = rowAt(at);
        outputs[0] = b.gatherRows(outputs[0], op.table,
                                  [&](ArrayRef<Int>) { return row; });
      });
}

static Tensor reduceBags(TensorBuilder &b, const BagOperands &op) {
  // Only a bag that left an id out can hold a fault. Without columns, no bag is
  // visited.
  Ids ids(b, op,
          /*checksIds=*/cast<ShapedType>(op.table.getType()).getDimSize(1) ==
              0);
  return RowSums{[&](const Int &bag) { return ids.getRange(bag); },
                 [&](const Int &position) {
                   return ids.rule.namesRow(ids.read(position));
                 },
                 [&](const Int &position, const Int &column) {
                   Int row = ids.read(position) - ids.rule.first;
                   return ids.weigh(position,
                                    b.readFloat(op.table, {row, column}));
                 },
                 op.mode,
                 [&](const Int &position, const Int &end, const Int &first,
                     const Int &columns) {
                   ids.prefetchAfter(position, end, first, columns);
                 },
                 [&](const EntryRange &bag) { ids.check(bag); }}
      .build(b, b.emptyResult(0));
}

template <>
SmallVector<Tensor> lowerTableOp<EmbeddingBagOp>(TensorBuilder &b,
                                                 const BagOperands &op,
                                                 EmbeddingBagOp::Adaptor) {
  return {reduceBags(b, op)};
}

template <>
SmallVector<Tensor> lowerToLinalg(TensorBuilder &b, MoECombineOp op) {
  return {reduceBags(b, BagOperands::of(op))};
}

template <>
SmallVector<Tensor>
lowerTableOp<EmbeddingRenormOp>(TensorBuilder &b, const BagOperands &op,
                                EmbeddingRenormOp::Adaptor clauses) {
  Ids ids(b, op);
  using kernels::NormLimit;
  NormLimit limit = NormLimit::of(clauses);
  Type element = getElementTypeOrSelf(op.table);
  Int width = b.dim(op.table, 1);
  SortedIds sorted(ids);
  Var<Tensor> table = Tensor(b, op.table);
  sorted.forEachRun([&](const Int &row, const EntryRange &) {
    auto reduceRow = [&](NormLimit::Map map, NormLimit::Combine combine) {
      Var<Float> result = b.real(getSumType(element), 0);
      b.loop<Int>(0, width, 1, [&](const Int &i) {
        result = combine(result, map(b.readFloat(table.get(), {row, i})));
      });
      return Float(result);
    };
    limit.apply(reduceRow, [&](NormLimit::Map scale) {
      b.loop<Int>(0, width, 1, [&](const Int &i) {
        b.write(table, {row, i},
                scale(b.readFloat(table.get(), {row, i})).to(element).get());
      });
    });
  });
  return {table};
}

} // namespace mlir::pluck
