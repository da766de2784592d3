//===- Module.h - The library that the Python package loads ---------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_RUNNER_MODULE_H
#define PLUCK_LIB_RUNNER_MODULE_H

#include "pluck/Pipelines/Compile.h"
#include "llvm/Support/Error.h"

namespace mlir::pluck {

/// Writes a shared library with the thunks of each entry, numbered from 0, and
/// the JSON string `pluck_description` of their types. Its format is private to
/// one release.
llvm::Error writeModule(const CompiledProgram &program,
                        const std::string &path);

} // namespace mlir::pluck

#endif // PLUCK_LIB_RUNNER_MODULE_H
