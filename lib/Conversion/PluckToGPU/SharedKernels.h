//===- SharedKernels.h - One kernel for ops that are alike ----------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_CONVERSION_PLUCKTOGPU_SHAREDKERNELS_H
#define PLUCK_LIB_CONVERSION_PLUCKTOGPU_SHAREDKERNELS_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::pluck {

/// Keeps one of each kind among the kernels of a `gpu.module`.
class SharedKernels {
public:
  explicit SharedKernels(SymbolTable &symbols) : symbols(symbols) {}

  /// Takes the only launch of a new kernel. If an earlier kernel is like that
  /// one, the launch gets the earlier one, and the new one is erased.
  void add(gpu::LaunchFuncOp launch);
  /// Turns each parameter that all launches give one constant into that
  /// constant.
  void foldConstantParameters();

private:
  SymbolTable &symbols;
  llvm::StringMap<gpu::GPUFuncOp> byFingerprint;
  llvm::MapVector<gpu::GPUFuncOp, SmallVector<gpu::LaunchFuncOp>> launches;
};

} // namespace mlir::pluck

#endif // PLUCK_LIB_CONVERSION_PLUCKTOGPU_SHAREDKERNELS_H
