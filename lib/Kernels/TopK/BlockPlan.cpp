//===- BlockPlan.cpp - The sizes of the block kernel ----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// With one element in r sampled, about k / r of the k best are in the sample.
// The bound is taken 4.5 standard deviations further down, and the buffer holds
// as many more than that is expected to let through. Random data then misses
// either way about once in 10^5 rows. None of this decides the answer, only its
// cost.
//
//===----------------------------------------------------------------------===//

#include "Kernels/TopK/BlockPlan.h"
#include "Kernels/Primitives/MergeSort.h"

namespace mlir::pluck::kernels {

/// With 32 KiB for the stage and 5 KiB of static arrays, two blocks fit an
/// H100's multiprocessor and one fits any other chip's.
static constexpr int64_t kCandidateBytes = 60 * 1024;
static constexpr int64_t kStageBytes = 32 * 1024;

static int64_t getRankBytes(Type element) {
  return RankCode::getRankBits(element, 32) / 8;
}

int64_t getBlockKeepLimit(Type element) {
  return kStageBytes / getRankBytes(element);
}

/// Sorted or equal data lets through up to a run's stride and a tile more.
static Int getNeededCapacity(const Int &keep, const Int &ratio,
                             unsigned elementBits) {
  int64_t tile = std::min(1024U, 16384 / elementBits);
  return keep + keep / 16 + 9 * roughSqrt(keep * ratio) +
         (24 + FilterPlan::getSampleRun(elementBits)) * ratio + tile;
}

/// The largest ratio up to `most` whose candidates fit.
static Int getSparsestRatio(TopKProblem &problem, const Int &keep,
                            int64_t most) {
  Int ratio = problem.host.i64(8);
  for (int64_t next = 16; next <= most; next *= 2)
    ratio = select(getNeededCapacity(keep, problem.host.i64(next),
                                     problem.elementBytes * 8) <=
                       kCandidateBytes / getRankBytes(problem.element),
                   next, ratio);
  return ratio;
}

static Int getKeep(TopKProblem &problem) {
  return min(problem.kept, getBlockKeepLimit(problem.element));
}

Int getBlockSegmentLimit(TopKProblem &problem) {
  Int limit = getSparsestRatio(problem, getKeep(problem), 128) *
              (kCandidateBytes / getRankBytes(problem.element));
  return select(problem.k == 1, int64_t(1) << 22, limit);
}

BlockPlan::BlockPlan(TopKProblem &problem, const Level &level) {
  Host &host = problem.host;
  const TopKPolicy &policy = problem.policy;
  Tile tile = Segment::getTile(problem, level);
  int64_t rankBytes = getRankBytes(problem.element);
  int64_t maxCapacity = kCandidateBytes / rankBytes;
  Int keep = getKeep(problem);
  Int length = roundUp(ceilDiv(level.size, level.segments), 32);

  // A sparser sample is cheaper, and lets more through. The larger k is, the
  // more that matters.
  sampleRun = getSampleRun(tile.elementBits);
  Int wanted = min(getSparsestRatio(problem, keep, 64),
                   select(keep <= 256, host.i64(64), 32));
  Int densest = ceilDiv(length, maxCapacity);
  sampleRatio = max(clamp(length / 256, 4, wanted), densest);
  sampleRank = getSampleRank(ceilDiv(keep, sampleRatio));

  // A row that is hardly longer than its candidates is simply loaded whole.
  Int needed = max(getNeededCapacity(keep, sampleRatio, tile.elementBits),
                   length / sampleRatio + sampleRun);
  capacity = min(select(2 * length <= 3 * needed, length, needed), maxCapacity);

  // Many blocks fill the chip as they are, and then a warp takes more tiles.
  launch.blocks = problem.rows * level.segments * level.cluster;
  launch.cluster = level.cluster;
  Int perThread =
      select(launch.blocks > 4 * policy.multiprocessors,
             host.i64(policy.blockItems), tile.units * tile.unitElements);
  Int threads =
      max(length / level.cluster / perThread, capacity / 32 / level.cluster);
  launch.threads = clamp(threads & -kWarpSize, 64, policy.blockThreads);
  int item = getItemSize(8 * rankBytes);
  Int sorters = ceilDiv(keep, item);
  int64_t mostKept = keep.known().value_or(getBlockKeepLimit(problem.element));
  launch.threads = max(launch.threads, roundUp(sorters, kWarpSize));
  launch.maxThreads = static_cast<int>(std::max<int64_t>(
      policy.blockThreads,
      llvm::alignTo(llvm::divideCeil(mostKept, item), kWarpSize)));
  // Few blocks, as a merge has, may take more registers.
  bool areFew =
      level.input ||
      (launch.blocks <= policy.multiprocessors).known().value_or(0) != 0;
  launch.residentThreads = areFew ? launch.maxThreads : policy.residentThreads;
  stageBytes =
      max(launch.threads / kWarpSize * tile.getBytes(), getListBytes(sorters));
  launch.sharedBytes = stageBytes + capacity * rankBytes;
}

} // namespace mlir::pluck::kernels
