//===- Passes.h - Conversions out of Pluck --------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_CONVERSION_PASSES_H
#define PLUCK_CONVERSION_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::pluck {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "pluck/Conversion/Passes.h.inc"

} // namespace mlir::pluck

#endif // PLUCK_CONVERSION_PASSES_H
