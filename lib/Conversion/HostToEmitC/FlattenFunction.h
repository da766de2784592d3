//===- FlattenFunction.h - Host functions on scalars ----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_CONVERSION_HOSTTOEMITC_FLATTENFUNCTION_H
#define PLUCK_LIB_CONVERSION_HOSTTOEMITC_FLATTENFUNCTION_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::pluck {

/// Copies a host function into a new one, placed before it, that holds only
/// arith, scf and EmitC on scalars that C has. Indices and addresses become
/// i64.
///
/// A plan takes the inputs' dynamic sizes and scalars, then an array for what
/// it returned, and gives a status. Any other function takes the runtime's
/// state of the call, and then each memref as its address and its dynamic
/// sizes.
LogicalResult flattenFunction(func::FuncOp function, StringRef name,
                              bool isPlan,
                              const llvm::StringMap<int> &kernelNumbers);

} // namespace mlir::pluck

#endif // PLUCK_LIB_CONVERSION_HOSTTOEMITC_FLATTENFUNCTION_H
