//===- PluckDialect.h - The Pluck dialect ---------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_PLUCKDIALECT_H
#define PLUCK_DIALECT_PLUCK_IR_PLUCKDIALECT_H

#include "mlir/IR/Dialect.h"

#include "pluck/Dialect/Pluck/IR/PluckDialect.h.inc"

#endif // PLUCK_DIALECT_PLUCK_IR_PLUCKDIALECT_H
