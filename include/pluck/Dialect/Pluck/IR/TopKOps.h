//===- TopKOps.h - Selection ----------------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_TOPKOPS_H
#define PLUCK_DIALECT_PLUCK_IR_TOPKOPS_H

#include "pluck/Dialect/Pluck/IR/Enums.h"
#include "pluck/Dialect/Pluck/IR/Operator.h"

namespace mlir::pluck {

/// The optional clauses of `pluck.top_k`, for its builder.
struct TopKClauses {
  bool smallest = false;
  Ties ties = Ties::First;
  Order order = Order::Value;
  Value starts;
  Value lengths;
  int64_t dim = -1;
};

} // namespace mlir::pluck

#define GET_OP_CLASSES
#include "pluck/Dialect/Pluck/IR/TopKOps.h.inc"

#endif // PLUCK_DIALECT_PLUCK_IR_TOPKOPS_H
