//===- Plan.cpp - The launch of a sample ----------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A row gets a block, or a cluster while the rows are too few to fill the chip.
// The host cannot see a row's k, so there is always room for the candidates of
// a k of about 1024. None of this decides a token, only its cost.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Sampling/Plan.h"

namespace mlir::pluck::kernels {

/// With 24 KiB for the stage and 30 KiB of static arrays, this fits any chip.
static constexpr int64_t kCandidateBytes = 40 * 1024;

static TopKOp::Adaptor readAsTopK(Host &host, DispatchOp dispatch) {
  TopKOp::Properties properties;
  properties.operandSegmentSizes = {1, 0, 0, 0};
  properties.setStaticK(host.getI64IntegerAttr(0));
  TopKOp::populateDefaultProperties(
      OperationName(TopKOp::getOperationName(), host.getContext()), properties);
  return {dispatch.getInputs().take_front(1), host.getDictionaryAttr({}),
          properties};
}

SamplePlan::SamplePlan(Host &host, DispatchOp dispatch)
    : op(dispatch.getAs<SampleOp>()),
      problem(host, dispatch, readAsTopK(host, dispatch)),
      level{problem.rowSize, host.i64(1), chooseCluster(problem),
            nullptr,         nullptr,     {host.i64(1), host.i64(1)}},
      tile(Segment::getTile(problem, level)) {
  const TopKPolicy &policy = problem.policy;
  const Int &size = problem.rowSize;
  int64_t rankBytes = RankCode::getRankBits(problem.element, 32) / 8;
  sampleRun = getSampleRun(tile.elementBits);
  capacity = clamp(size, 1, kCandidateBytes / rankBytes);
  sampleRatio = max(clamp(size / 1024, 16, 64), ceilDiv(size, capacity));

  launch.blocks = problem.rows * level.cluster;
  launch.cluster = level.cluster;
  Int perThread = select(level.cluster == 1, host.i64(policy.blockItems),
                         tile.units * tile.unitElements);
  launch.threads = clamp(roundUp(size / level.cluster / perThread, kWarpSize),
                         64, policy.sampleThreads);
  launch.maxThreads = policy.sampleThreads;
  launch.residentThreads = 2 * policy.sampleThreads;
  stageBytes = launch.threads / kWarpSize * tile.getBytes();
  launch.sharedBytes = stageBytes + capacity * rankBytes;
}

} // namespace mlir::pluck::kernels
