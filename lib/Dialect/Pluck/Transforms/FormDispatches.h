//===- FormDispatches.h - Public ops to dispatches ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_DIALECT_PLUCK_TRANSFORMS_FORMDISPATCHES_H
#define PLUCK_LIB_DIALECT_PLUCK_TRANSFORMS_FORMDISPATCHES_H

#include "Dialect/Pluck/IR/Internal/DispatchOps.h"

namespace mlir::pluck {

/// The dispatch that computes `op` from `inputs` into `outputs`, which are all
/// tensors or all memrefs.
DispatchOp buildDispatch(OpBuilder &builder, OperatorInterface op,
                         ValueRange inputs, ValueRange outputs);

/// Replaces `op`, which is on tensors, by its dispatch.
DispatchOp formDispatch(RewriterBase &rewriter, OperatorInterface op);

} // namespace mlir::pluck

#endif // PLUCK_LIB_DIALECT_PLUCK_TRANSFORMS_FORMDISPATCHES_H
