//===- Passes.td - Passes on Pluck's ops ----------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_TRANSFORMS_PASSES_TD
#define PLUCK_DIALECT_PLUCK_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

#endif // PLUCK_DIALECT_PLUCK_TRANSFORMS_PASSES_TD
