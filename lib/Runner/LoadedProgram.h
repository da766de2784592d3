//===- LoadedProgram.h - Generated C, built and loaded --------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_RUNNER_LOADEDPROGRAM_H
#define PLUCK_LIB_RUNNER_LOADEDPROGRAM_H

#include "pluck/Pipelines/Compile.h"
#include "llvm/Support/Error.h"

namespace mlir::pluck {

/// The statuses of the generated C.
enum class Status : uint8_t { Ok, Fault, BadArgument, DeviceError };

/// The first entry of a program, behind functions that take arrays. It stays
/// loaded until the process ends, as OpenMP's threads need.
struct LoadedProgram {
  /// Builds the source with the system's C compiler: `$CC`, or else `cc`. For a
  /// GPU target, a driver must be loaded already.
  static llvm::Expected<LoadedProgram> build(const CompiledProgram &program);

  /// `arguments` points to the value of each argument of the C function.
  int (*plan)(void **arguments);
  int (*call)(void **arguments);
  int (*load)();
  int (*check)(void *stream);
  const char *(*error)();
};

} // namespace mlir::pluck

#endif // PLUCK_LIB_RUNNER_LOADEDPROGRAM_H
