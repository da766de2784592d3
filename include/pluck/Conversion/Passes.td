//===- Passes.td - Conversions out of Pluck -------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_CONVERSION_PASSES_TD
#define PLUCK_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

#endif // PLUCK_CONVERSION_PASSES_TD
