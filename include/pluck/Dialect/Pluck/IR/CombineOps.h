//===- CombineOps.h - MoE's combine and its gradients ---------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_COMBINEOPS_H
#define PLUCK_DIALECT_PLUCK_IR_COMBINEOPS_H

#include "pluck/Dialect/Pluck/IR/Operator.h"

#define GET_OP_CLASSES
#include "pluck/Dialect/Pluck/IR/CombineOps.h.inc"

#endif // PLUCK_DIALECT_PLUCK_IR_COMBINEOPS_H
