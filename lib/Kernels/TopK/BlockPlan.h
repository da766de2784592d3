//===- BlockPlan.h - The sizes of the block kernel ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_TOPK_BLOCKPLAN_H
#define PLUCK_LIB_KERNELS_TOPK_BLOCKPLAN_H

#include "Kernels/TopK/Segment.h"

namespace mlir::pluck::kernels {

/// In host values.
struct BlockPlan {
  BlockPlan(TopKProblem &problem, const Level &level);

  Launch launch;
  /// The neighbours that are sampled together: a sector, or 16 elements.
  int sampleRun;
  /// One element in this many is sampled.
  Int sampleRatio;
  /// Which of the samples, counted from the best, becomes the bound.
  Int sampleRank;
  /// The most candidates.
  Int capacity;
  /// The dynamic shared memory before the candidates.
  Int stageBytes;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_TOPK_BLOCKPLAN_H
