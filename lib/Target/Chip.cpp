//===- Chip.cpp - The GPUs that Pluck compiles for ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Target/Chip.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir::pluck;

// PTX runs on every later chip too, and sm_86, sm_89 and sm_120 give a block
// only 99 KB. So only the kernels with `wgmma` count on more.
static constexpr int kPortableShared = 99 * 1024;

static constexpr Chip kChips[] = {
    {"sm_80", "+ptx80", kPortableShared, false, false},
    {"sm_86", "+ptx80", kPortableShared, false, false},
    {"sm_89", "+ptx80", kPortableShared, false, false},
    {"sm_90", "+ptx80", kPortableShared, true, true},
    {"sm_90a", "+ptx80", kPortableShared, true, true, true},
    {"sm_100", "+ptx86", kPortableShared, true, true},
    {"sm_120", "+ptx87", kPortableShared, true, true},
};

llvm::ArrayRef<Chip> mlir::pluck::getChips() { return kChips; }

const Chip *mlir::pluck::lookupChip(llvm::StringRef name) {
  const Chip *chip =
      llvm::find_if(kChips, [&](const Chip &c) { return c.name == name; });
  return chip == std::end(kChips) ? nullptr : chip;
}

std::string mlir::pluck::listChips() {
  return llvm::join(
      llvm::map_range(kChips, [](const Chip &chip) { return chip.name; }),
      ", ");
}
