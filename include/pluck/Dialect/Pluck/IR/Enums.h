//===- Enums.h - The keywords of clauses ----------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_ENUMS_H
#define PLUCK_DIALECT_PLUCK_IR_ENUMS_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/OpImplementation.h"

#include "pluck/Dialect/Pluck/IR/Enums.h.inc"

#endif // PLUCK_DIALECT_PLUCK_IR_ENUMS_H
