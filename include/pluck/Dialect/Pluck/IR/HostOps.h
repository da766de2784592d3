//===- HostOps.h - Internal ops that run on the host ----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_HOSTOPS_H
#define PLUCK_DIALECT_PLUCK_IR_HOSTOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "pluck/Dialect/Pluck/IR/PluckDialect.h"

#define GET_OP_CLASSES
#include "pluck/Dialect/Pluck/IR/HostOps.h.inc"

#endif // PLUCK_DIALECT_PLUCK_IR_HOSTOPS_H
