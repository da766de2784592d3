//===- DispatchOps.h - The input of the kernel emitters -------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_DISPATCHOPS_H
#define PLUCK_DIALECT_PLUCK_IR_DISPATCHOPS_H

#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "pluck/Dialect/Pluck/IR/Operator.h"

#define GET_OP_CLASSES
#include "pluck/Dialect/Pluck/IR/DispatchOps.h.inc"

#endif // PLUCK_DIALECT_PLUCK_IR_DISPATCHOPS_H
