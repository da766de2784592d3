//===- SampleOps.h - Sampling ---------------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_SAMPLEOPS_H
#define PLUCK_DIALECT_PLUCK_IR_SAMPLEOPS_H

#include "pluck/Dialect/Pluck/IR/Operator.h"

namespace mlir::pluck {

/// The optional clauses of `pluck.sample`, for its builder.
struct SampleClauses {
  Value temperature;
  Value topK;
  Value topP;
  Value minP;
  /// Whether the op has its second result.
  bool cutoffs = false;
};

} // namespace mlir::pluck

#define GET_OP_CLASSES
#include "pluck/Dialect/Pluck/IR/SampleOps.h.inc"

#endif // PLUCK_DIALECT_PLUCK_IR_SAMPLEOPS_H
