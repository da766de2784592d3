//===- DispatchOps.h - The input of the kernel emitters -------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_DIALECT_PLUCK_IR_INTERNAL_DISPATCHOPS_H
#define PLUCK_LIB_DIALECT_PLUCK_IR_INTERNAL_DISPATCHOPS_H

#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "pluck/Dialect/Pluck/IR/Enums.h"
#include "pluck/Dialect/Pluck/IR/Operator.h"

#define GET_OP_CLASSES
#include "Dialect/Pluck/IR/Internal/DispatchOps.h.inc"

#endif // PLUCK_LIB_DIALECT_PLUCK_IR_INTERNAL_DISPATCHOPS_H
