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
    /// Whether the source itself defines the calls that the object file makes
    /// of OpenMP.
    bool hasOwnThreads = false;
  };
  static llvm::Expected<SharedLibrary> build(const Sources &sources);
  /// Builds it as a temporary file, for `use`.
  static llvm::Error
  withFile(const Sources &sources,
           function_ref<llvm::Error(const std::string &)> use);

  template <typename T>
  void find(T &function, const std::string &name) const {
    function = reinterpret_cast<T>(dlsym(handle, name.c_str()));
  }

  void *handle;
};

/// C functions that call an entry and its plan with an array of their
/// arguments' addresses. Their names are `pluck_thunk_call` and
/// `pluck_thunk_plan`, and then `suffix`.
std::string emitThunks(const EntryPoint &entry, const Twine &suffix = "");

/// A file that is installed under `lib`, beside the folder of the running tool.
std::string getInstalledFile(const Twine &name);

/// The first entry of a program, behind functions that take arrays. It stays
/// loaded until the process ends, as OpenMP's threads need.
struct LoadedProgram {
  /// For a GPU target the driver must be loaded already, and NCCL too if the
  /// entry is sharded.
  static llvm::Expected<LoadedProgram> build(const CompiledProgram &program);

  /// `arguments` points to the value of each argument of the C function.
  int (*plan)(void **arguments);
  int (*call)(void **arguments);
  int (*setWeights)(const void *file, size_t bytes);
  int (*load)();
  int (*check)(void *stream);
  const char *(*error)();
};

} // namespace mlir::pluck

#endif // PLUCK_LIB_RUNNER_LOADEDPROGRAM_H
