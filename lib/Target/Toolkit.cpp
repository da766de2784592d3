//===- Toolkit.cpp - Files of the CUDA toolkit ----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Target/Toolkit.h"

#include "BuildPaths.inc"
#include "llvm/Support/FileSystem.h"

std::optional<std::string>
mlir::pluck::findToolkitFile(llvm::StringRef relativePath) {
  const char *roots[] = {std::getenv("CUDA_HOME"), std::getenv("CUDA_PATH"),
                         PLUCK_CUDA_ROOT, "/usr/local/cuda", "/usr/lib/cuda"};
  for (const char *root : roots) {
    if (!root)
      continue;
    std::string path = (llvm::Twine(root) + "/" + relativePath).str();
    if (llvm::sys::fs::exists(path))
      return path;
  }
  return std::nullopt;
}
