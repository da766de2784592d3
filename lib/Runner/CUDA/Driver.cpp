//===- Driver.cpp - Calls of the CUDA driver ------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runner/CUDA/Driver.h"

#include <dlfcn.h>

using mlir::pluck::CUDADriver;

CUDADriver::Problem CUDADriver::open(const std::string &path) {
  library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (!library)
    return std::string("cannot load the CUDA driver: ") + dlerror();
  if (!findSymbol("cuLibraryLoadData"))
    return "requires the driver of CUDA 12 or later";
  return call("cuInit", 0U);
}

int CUDADriver::getCapability(int gpu) const {
  constexpr int kMajor = 75, kMinor = 76;
  int major = 0, minor = 0;
  call("cuDeviceGetAttribute", &major, kMajor, gpu);
  call("cuDeviceGetAttribute", &minor, kMinor, gpu);
  return 10 * major + minor;
}

void *CUDADriver::findSymbol(const char *name) const {
  return library ? dlsym(library, name) : nullptr;
}

CUDADriver::Problem CUDADriver::describe(const char *name, int result) const {
  if (result == 0)
    return {};
  const char *text = nullptr;
  find<int(int, const char **)>("cuGetErrorString")(result, &text);
  return std::string(name) + " failed: " + (text ? text : "unknown error");
}
