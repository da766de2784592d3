//===- HostOps.h - Internal ops that run on the host ----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_DIALECT_PLUCK_IR_INTERNAL_HOSTOPS_H
#define PLUCK_LIB_DIALECT_PLUCK_IR_INTERNAL_HOSTOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "pluck/Dialect/Pluck/IR/PluckDialect.h"

#include "Dialect/Pluck/IR/Internal/HostEnums.h.inc"

#define GET_OP_CLASSES
#include "Dialect/Pluck/IR/Internal/HostOps.h.inc"

namespace mlir::pluck {

/// The runtime's function for a collective. It takes a kind, a group, the
/// group's first rank, the addresses to send from and to receive at, the
/// elements in one member's piece, and the bytes in an element.
inline constexpr StringLiteral kCollectiveFunction = "pluck_collective";
/// The function of the generated C that fills a tensor map.
inline constexpr StringLiteral kTensorMapFunction = "pluck_tensor_map";

} // namespace mlir::pluck

#endif // PLUCK_LIB_DIALECT_PLUCK_IR_INTERNAL_HOSTOPS_H
