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
  Tail tail = Tail::Zero;
};

/// The optional clauses of `pluck.moe_gate`, for its builder.
struct GateClauses {
  Score score = Score::Softmax;
  Value bias;
  std::optional<int64_t> groups;
  std::optional<int64_t> keepGroups;
  bool renormalize = false;
  std::optional<double> scale;
};

/// The optional clauses of `pluck.moe_dispatch`, for its builder.
struct MoEDispatchClauses {
  Value scales;
  int64_t align = 1;
  Tail tail = Tail::Zero;
  Value expertMap;
  std::optional<int64_t> quantize;
};

} // namespace mlir::pluck

#define GET_OP_CLASSES
#include "pluck/Dialect/Pluck/IR/MoEOps.h.inc"

#endif // PLUCK_DIALECT_PLUCK_IR_MOEOPS_H
