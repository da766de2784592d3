//===- Embedding.cpp - The lookup as a gather -----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/PluckToLinalg/TensorBuilder.h"

namespace mlir::pluck {

SmallVector<Tensor> lowerToLinalg(TensorBuilder &b, EmbeddingLookupOp op) {
  Int first = op.getOffset() ? b.size(op.getOffset()) : b.i64(0);
  Int rows = b.dim(op.getTable(), 0);
  auto rowOf = [&](const Int &id) {
    return select((id >= first) & (UInt(id - first) < UInt(rows)), id - first,
                  -1);
  };
  if (b.reportsFaults())
    b.forEachIndex(
        b.dims(op.getIds()), [&](ArrayRef<Int> at, const Int &position) {
          Int id = b.readIndex(op.getIds(), at);
          b.reportFault(rowOf(id) < 0, EmbeddingLookupOp::BadId, position, id);
        });
  return {b.gatherRows(b.emptyResult(0), op.getTable(), [&](ArrayRef<Int> at) {
    return rowOf(b.readIndex(op.getIds(), at));
  })};
}

} // namespace mlir::pluck
