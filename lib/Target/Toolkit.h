//===- Toolkit.h - Files of the CUDA toolkit ------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_TARGET_TOOLKIT_H
#define PLUCK_LIB_TARGET_TOOLKIT_H

#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>

namespace mlir::pluck {

/// The full path of a toolkit file such as `include/cuda.h`. Looks under
/// `CUDA_HOME` and `CUDA_PATH`, in the toolkit that Pluck was built with, and
/// in the usual places.
std::optional<std::string> findToolkitFile(llvm::StringRef relativePath);

} // namespace mlir::pluck

#endif // PLUCK_LIB_TARGET_TOOLKIT_H
