//===- Lowerings.h - Each op's portable lowering --------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_CONVERSION_PLUCKTOLINALG_LOWERINGS_H
#define PLUCK_LIB_CONVERSION_PLUCKTOLINALG_LOWERINGS_H

#include "Builder/TensorBuilder.h"
#include "Dialect/Pluck/IR/Internal/TableOps.h"

namespace mlir::pluck {

/// Gives the op's results. Each family's file has the specializations for its
/// ops.
template <typename OpTy>
SmallVector<Tensor> lowerToLinalg(TensorBuilder &b, OpTy op);

/// The same for an op on a table, whose tensors may stand for those of a batch.
/// A table and a state that it updates have the types of its results.
template <typename OpTy>
SmallVector<Tensor> lowerTableOp(TensorBuilder &b, const BagOperands &op,
                                 typename OpTy::Adaptor clauses);

/// Builds the code of `members`, which are alike dispatches of such an op on
/// memrefs, before `place`.
void lowerBatch(Operation *place, ArrayRef<Operation *> members,
                bool reportFaults, bool prefetches);

} // namespace mlir::pluck

#endif // PLUCK_LIB_CONVERSION_PLUCKTOLINALG_LOWERINGS_H
