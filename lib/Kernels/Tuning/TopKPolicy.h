//===- TopKPolicy.h - The numbers of top-k's kernels ----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_TUNING_TOPKPOLICY_H
#define PLUCK_LIB_KERNELS_TUNING_TOPKPOLICY_H

#include "Kernels/Tuning/Policy.h"

namespace mlir::pluck::kernels {

struct TopKPolicy : Policy {
  int teamThreads = 128;
  int teamUnits = 12;
  int teamRowBytes = 65536;
  int warpThreads = 128;
  int warpItems = 32;
  int blockThreads = 512;
  int blockItems = 128;
  int blockLoads = 4;
  int blockPrefetches = 1;
  int residentThreads = 1024;
  int splitBlocks = 2;
  int minPart = 4096;
  int maxCluster = 8;
  int clusterPart = 65536;
  int argMaxTiles = 8;
  int sampleThreads = 384;
  int largeThreads = 512;
  int largeMinPart = 16384;
};

void addTunables(TunableList &list, TopKPolicy &policy);

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_TUNING_TOPKPOLICY_H
