//===- TableOps.h - The ops on embedding tables ---------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_DIALECT_PLUCK_IR_INTERNAL_TABLEOPS_H
#define PLUCK_LIB_DIALECT_PLUCK_IR_INTERNAL_TABLEOPS_H

#include "Dialect/Pluck/IR/BagOperands.h"
#include "Dialect/Pluck/IR/Internal/DispatchOps.h"
#include "Dialect/Pluck/IR/PublicOps.h"

namespace mlir::pluck {

template <typename OpTy>
inline constexpr bool kIsTableOp = requires(OpTy op) { op.getIds(); };

/// Calls `visit.operator()<OpTy>()` for each op on a table.
template <typename Visitor>
void forEachTableOp(Visitor visit) {
  forEachPublicOp([&]<typename OpTy>() {
    if constexpr (kIsTableOp<OpTy>)
      visit.template operator()<OpTy>();
  });
  visit.template operator()<StepOp>();
}

/// Whether `op` is one of those, or its dispatch.
bool isTableOp(Operation *op);

/// The operands of the dispatch of such an op, or of MoE's combine or its
/// gradients. A table and a state that it updates are its outputs.
BagOperands getBagOperands(DispatchOp dispatch);

/// The lookup or bags whose result is `tensor`, perhaps after reshapes, if one
/// op alone reads it. Else null.
Operation *findSoleGather(Value tensor);

/// Ops on memrefs can be members of one `pluck.batch` if their keys are equal.
/// An op that can be in none has an empty key.
using BatchKey = std::vector<uintptr_t>;
BatchKey getBatchKey(Operation *op);

/// Each use, by `op` or inside it, of a value from outside.
SmallVector<OpOperand *> findOutsideUses(Operation *op);

} // namespace mlir::pluck

#endif // PLUCK_LIB_DIALECT_PLUCK_IR_INTERNAL_TABLEOPS_H
