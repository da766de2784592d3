//===- AttentionOps.h - Sparse attention ----------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_ATTENTIONOPS_H
#define PLUCK_DIALECT_PLUCK_IR_ATTENTIONOPS_H

#include "pluck/Dialect/Pluck/IR/Operator.h"

namespace mlir::pluck {

/// The optional clauses of `pluck.sparse_attention` and its gradient, for their
/// builders.
struct AttentionClauses {
  Value keyPaddingMask;
  Value attnMask;
  bool causal = false;
  std::optional<double> scale;
  /// Whether `pluck.sparse_attention` gives `lse`.
  bool withLse = false;
  /// The side of the pattern's blocks, or 1 without the clause.
  int block = 1;
  std::optional<double> softcap = std::nullopt;
  Value sinks = nullptr;
};

/// The same for `pluck.selected_attention`.
struct SelectedAttentionClauses {
  std::optional<double> scale;
  std::optional<double> softcap;
  Value sinks;
  bool withLse = false;
};

} // namespace mlir::pluck

#define GET_OP_CLASSES
#include "pluck/Dialect/Pluck/IR/AttentionOps.h.inc"

#endif // PLUCK_DIALECT_PLUCK_IR_ATTENTIONOPS_H
