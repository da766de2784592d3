//===- EmbeddingClauses.h - Clauses on ids --------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_EMBEDDINGCLAUSES_H
#define PLUCK_DIALECT_PLUCK_IR_EMBEDDINGCLAUSES_H

#include "pluck/Dialect/Pluck/IR/Enums.h"
#include "pluck/Dialect/Pluck/IR/Operator.h"

namespace mlir::pluck {

/// The optional clauses of bags and of embedding gradients, for their builders.
/// Each builder reads those that its op has.
struct EmbeddingClauses {
  OpFoldResult offset;
  std::optional<int64_t> paddingIdx;
  bool scaleGradByFreq = false;
  Value weights;
  /// For the gradient of `mode(max)`.
  Value table;
};

} // namespace mlir::pluck

#endif // PLUCK_DIALECT_PLUCK_IR_EMBEDDINGCLAUSES_H
