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

#include <dlfcn.h>

namespace mlir::pluck {

/// The statuses of the generated C.
enum class Status : uint8_t { Ok, Fault, BadArgument, DeviceError };

/// C that the system's compiler built, loaded until the process ends.
class SharedLibrary {
public:
  struct Sources {
    std::string source;
    /// The `cpu` target's object file, if any.
    StringRef object;
    bool usesCUDA = false;
    /// Whether `$MPICC` or `mpicc` builds it, in place of `$CC` or `cc`.
    bool usesMPI = false;
  };
  static llvm::Expected<SharedLibrary> build(const Sources &sources);

  template <typename T>
  void find(T &function, const std::string &name) const {
    function = reinterpret_cast<T>(dlsym(handle, name.c_str()));
  }

  void *handle;
};

/// The first entry of a program, behind functions that take arrays. It stays
/// loaded until the process ends, as OpenMP's threads need.
struct LoadedProgram {
  /// For a GPU target the driver must be loaded already, and NCCL too if the
  /// entry is sharded.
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
