//===- LoopNest.h - The dimensions that an op can be cut along ------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Tiling and sharding both read this one description.
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_DIALECT_PLUCK_IR_LOOPNEST_H
#define PLUCK_LIB_DIALECT_PLUCK_IR_LOOPNEST_H

#include "pluck/Dialect/Pluck/IR/Operator.h"

namespace mlir::pluck {

struct LoopNest {
  enum Kind : uint8_t {
    /// Each part of the results follows from the same part of the operands.
    Independent,
    /// The rows of a table, which ids name.
    Rows,
    /// The parts' results add up.
    Sum,
    /// The axis of top-k.
    Selection,
    /// Cannot be cut.
    Whole
  };
  struct Loop {
    Kind kind;
    Extent extent;
  };
  /// How one dimension of a tensor follows the loops.
  struct Access {
    Access(int loop = -1, bool isGrouped = false)
        : loop(loop), isGrouped(isGrouped) {}
    /// -1 for none.
    int loop;
    /// Whether a step of the loop covers an equal share of the dimension, as a
    /// key head covers its heads.
    bool isGrouped;
  };

  /// Has no loops for an op that cannot be cut.
  static LoopNest of(OperatorInterface op);

  SmallVector<Loop, 0> loops;
  /// For each operand and then each result, its dimensions.
  SmallVector<SmallVector<Access>> tensors;
  /// The size of a result's grouped dimension.
  Extent groupedExtent;
};

} // namespace mlir::pluck

#endif // PLUCK_LIB_DIALECT_PLUCK_IR_LOOPNEST_H
