//===- Passes.h - Passes on Pluck's ops -----------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_TRANSFORMS_PASSES_H
#define PLUCK_DIALECT_PLUCK_TRANSFORMS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::pluck {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "pluck/Dialect/Pluck/Transforms/Passes.h.inc"

} // namespace mlir::pluck

#endif // PLUCK_DIALECT_PLUCK_TRANSFORMS_PASSES_H
