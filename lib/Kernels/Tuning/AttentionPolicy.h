//===- AttentionPolicy.h - The numbers of attention's kernels -------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_TUNING_ATTENTIONPOLICY_H
#define PLUCK_LIB_KERNELS_TUNING_ATTENTIONPOLICY_H

#include "Kernels/Tuning/Policy.h"

namespace mlir::pluck::kernels {

struct AttentionPolicy : Policy {
  int rowThreads = 128;
  int rowLoads = 2;
  int rowBlocks = 32;
  int shortRow = 32;
  int minWindow = 128;
  int tileEntries = 192;
  int tileRows = 128;
  int tileStages = 2;
  int headsAtOnce = 16;
  int cutLoad = 8;
  int ringStages = 4;
  int takeTurns = 1;
  int listStages = 3;
  int listWarps = 8;
  int listMinPart = 64;
};

void addTunables(TunableList &list, AttentionPolicy &policy);

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_TUNING_ATTENTIONPOLICY_H
