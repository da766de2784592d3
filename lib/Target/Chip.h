//===- Chip.h - The GPUs that Pluck compiles for --------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_TARGET_CHIP_H
#define PLUCK_LIB_TARGET_CHIP_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <string>

namespace mlir::pluck {

/// What the code generator may assume of a target.
struct Chip {
  llvm::StringRef name;
  /// The LLVM feature that names the PTX version to write.
  llvm::StringRef ptxFeature;
  /// The most shared memory of a block, in bytes.
  int maxSharedBytes;
  /// Whether blocks can form clusters.
  bool hasClusters;
  /// Whether it compares bf16 without widening it.
  bool comparesBF16;
  /// Whether it has `wgmma` and tensor copies, which no later chip runs.
  bool hasWarpgroups = false;
};

/// Every chip, oldest first.
llvm::ArrayRef<Chip> getChips();

/// The chip called `name`, or null.
const Chip *lookupChip(llvm::StringRef name);

/// The names of all chips, for messages.
std::string listChips();

} // namespace mlir::pluck

#endif // PLUCK_LIB_TARGET_CHIP_H
