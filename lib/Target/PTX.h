//===- PTX.h - From a module of kernels to PTX ----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_TARGET_PTX_H
#define PLUCK_LIB_TARGET_PTX_H

#include "Target/Chip.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

#include <string>

namespace mlir::pluck {

/// Adds the passes that lower each `gpu.module` of a module to nvvm.
void buildKernelsToNVVMPipeline(OpPassManager &pm, const Chip &chip);

/// Lowers a clone of `kernels` to nvvm, optimizes it and gives its PTX.
FailureOr<std::string> emitPTX(gpu::GPUModuleOp kernels, const Chip &chip);

} // namespace mlir::pluck

#endif // PLUCK_LIB_TARGET_PTX_H
