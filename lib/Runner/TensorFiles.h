//===- TensorFiles.h - NumPy and safetensors files ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_RUNNER_TENSORFILES_H
#define PLUCK_LIB_RUNNER_TENSORFILES_H

#include "Runner/HostTensor.h"

namespace mlir::pluck {

/// Checks a file's shape, and says what to read of it.
using ChooseBox = function_ref<llvm::Expected<Box>(ArrayRef<int64_t>)>;

/// Reads a box of `FILE.npy` or `FILE.safetensors:NAME`, with zeros past the
/// tensor's end. An error says only the cause.
llvm::Expected<HostTensor> readTensor(StringRef source, MLIRContext &context,
                                      ChooseBox choose);

/// What precedes the data in a `.npy` file.
std::string getNpyHeader(const HostTensor &tensor);

} // namespace mlir::pluck

#endif // PLUCK_LIB_RUNNER_TENSORFILES_H
