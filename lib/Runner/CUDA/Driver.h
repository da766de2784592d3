//===- Driver.h - Calls of the CUDA driver --------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// pluck-run and the Python extension both call the driver through this class.
// It needs neither LLVM nor cuda.h, and loads the driver only when asked to.
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_RUNNER_CUDA_DRIVER_H
#define PLUCK_LIB_RUNNER_CUDA_DRIVER_H

#include <cstddef>
#include <string>

namespace mlir::pluck {

class CUDADriver {
public:
  /// The message of a failure. Empty for a success.
  using Problem = std::string;

  /// Loads it globally, so that generated code finds it, and starts it.
  Problem open(const std::string &path = "libcuda.so.1");

  /// Null if the driver has no such function.
  template <typename T>
  T *find(const char *name) const {
    return reinterpret_cast<T *>(findSymbol(name));
  }

  /// `name` is the exported one, such as `cuMemAlloc_v2`. The arguments must
  /// have the widths of its parameters.
  template <typename... Arguments>
  Problem call(const char *name, Arguments... arguments) const {
    auto *function = find<int(Arguments...)>(name);
    return function ? describe(name, function(arguments...))
                    : std::string("the CUDA driver has no ") + name;
  }

  /// 90 for sm_90.
  int getCapability(int gpu) const;

private:
  void *findSymbol(const char *name) const;
  Problem describe(const char *name, int result) const;

  void *library = nullptr;
};

} // namespace mlir::pluck

#endif // PLUCK_LIB_RUNNER_CUDA_DRIVER_H
