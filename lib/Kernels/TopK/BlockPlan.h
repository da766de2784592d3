//===- BlockPlan.h - The sizes of the block kernel ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_TOPK_BLOCKPLAN_H
#define PLUCK_LIB_KERNELS_TOPK_BLOCKPLAN_H

#include "Kernels/TopK/Candidates.h"

namespace mlir::pluck::kernels {

struct BlockPlan : FilterPlan {
  BlockPlan(TopKProblem &problem, const Level &level);

  /// Which of the samples, counted from the best, becomes the bound.
  Int sampleRank;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_TOPK_BLOCKPLAN_H
