//===- Buffers.h - Where a function's buffers lie -------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_DIALECT_PLUCK_TRANSFORMS_BUFFERS_H
#define PLUCK_LIB_DIALECT_PLUCK_TRANSFORMS_BUFFERS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::pluck {

/// Whether `op` holds an op of Pluck's, or has an argument in place.
bool usesPluck(Operation *op);

/// Where an allocation is copied into a result, in whatever shape, uses the
/// result's buffer in its place. Those copies must end the function, and be the
/// only uses of the results' buffers.
void writeResultsDirectly(func::FuncOp function);

/// Replaces the allocations by views of `workspace`, and gives its size.
FailureOr<Value> placeScratch(func::FuncOp function, Value workspace);

} // namespace mlir::pluck

#endif // PLUCK_LIB_DIALECT_PLUCK_TRANSFORMS_BUFFERS_H
