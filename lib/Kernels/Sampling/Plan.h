//===- Plan.h - The launch of a sample ------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_SAMPLING_PLAN_H
#define PLUCK_LIB_KERNELS_SAMPLING_PLAN_H

#include "Kernels/TopK/Candidates.h"
#include "pluck/Dialect/Pluck/IR/SampleOps.h"

namespace mlir::pluck::kernels {

/// In host values.
struct SamplePlan : FilterPlan {
  SamplePlan(Host &host, DispatchOp dispatch);

  /// A shorter row is not sampled: all its entries are candidates.
  static constexpr int kLeastSampled = 2048;

  SampleOp::Adaptor op;
  /// The logits as top-k would read them, with a row in one segment.
  TopKProblem problem;
  Level level;
  Tile tile;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_SAMPLING_PLAN_H
