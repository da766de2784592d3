//===- MoEOps.h - Mixture of experts --------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_MOEOPS_H
#define PLUCK_DIALECT_PLUCK_IR_MOEOPS_H

#include "pluck/Dialect/Pluck/IR/Enums.h"
#include "pluck/Dialect/Pluck/IR/Operator.h"

namespace mlir::pluck {

/// The optional clauses of `pluck.moe_re_routing`, for its builder.
struct ReRoutingClauses {
  Value scales;
  IdxType idxType = IdxType::Gather;
  bool cumulative = false;
};

} // namespace mlir::pluck

#define GET_OP_CLASSES
#include "pluck/Dialect/Pluck/IR/MoEOps.h.inc"

#endif // PLUCK_DIALECT_PLUCK_IR_MOEOPS_H
