//===- Choice.cpp - Which kernels a top-k gets ----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Everything here is arithmetic on sizes. With static shapes it folds, and only
// the chosen kernels are emitted; otherwise it becomes host code.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Emitters.h"
#include "Kernels/TopK/Regimes.h"
#include "Kernels/TopK/TeamPlan.h"

namespace mlir::pluck::kernels {

/// How many parts of a row would fill the chip.
static Int chooseParts(TopKProblem &problem, const Int &size) {
  const TopKPolicy &policy = problem.policy;
  return clamp(policy.splitBlocks * policy.multiprocessors /
                   max(problem.rows, 1),
               1, max(size / max(4 * problem.kept, policy.minPart), 1));
}

Int chooseCluster(TopKProblem &problem) {
  if (!problem.host.getChip().hasClusters)
    return problem.host.i64(1);
  Int parts =
      min(chooseParts(problem, problem.rowSize), problem.policy.maxCluster);
  return ceilPowerOfTwo(parts + 1) >> 1;
}

/// The up to three launches of a selection by blocks. If `byTeams`, the team
/// kernel takes the place of the first.
static std::array<Level, 3> planLevels(TopKProblem &problem, const Pred &chosen,
                                       const Pred &byTeams,
                                       const TeamPlan &teams) {
  Host &host = problem.host;
  const TopKPolicy &policy = problem.policy;
  Int one = host.i64(1);
  Int limit = getBlockSegmentLimit(problem);
  Int size = problem.rowSize;
  Int parts = chooseParts(problem, size);
  // Past some size, a row gains more from further blocks than a merge costs.
  Pred inCluster = host.boolean(host.getChip().hasClusters) & (problem.k != 1) &
                   (size <= limit) &
                   ((size <= int64_t{policy.maxCluster} * policy.clusterPart) |
                    (parts <= policy.maxCluster));
  Int first = select(inCluster, one, max(parts, ceilDiv(size, limit)));
  first = select(byTeams, teams.segments, first);
  Int cluster = select(inCluster, chooseCluster(problem), one);

  // A middle level pays only where the last would be left with a long row.
  Int merged = first * problem.kept;
  Int second =
      select(merged <= int64_t{4} * policy.minPart, one,
             max(chooseParts(problem, merged / 2), ceilDiv(merged, limit)));

  Type rankType =
      host.getIntegerType(RankCode::getRankBits(problem.element, 32));
  auto scratch = [&](const Int &segments) {
    return host.scratch(rankType,
                        select(chosen & (segments > 1),
                               problem.rows * segments * problem.kept, 0));
  };
  Value firstRanks = scratch(first);
  Value secondRanks = scratch(second);
  return {{{size, first, cluster, nullptr, firstRanks, {one, one}},
           {merged, second, one, firstRanks, secondRanks, {first, one}},
           {second * problem.kept,
            one,
            one,
            secondRanks,
            nullptr,
            {first, second}}}};
}

static void launchLevel(TopKProblem &problem, const Level &level) {
  problem.host.when(
      problem.k == 1, [&] { launchArgMax(problem, level); },
      [&] { launchBlockTopK(problem, level); });
}

/// The scores in a lane of the warp kernel: one bit of a mask each, in 8 units.
static int getMaxPerLane(const TopKProblem &problem) {
  return std::min(problem.policy.warpItems, 8 * 16 / problem.elementBytes);
}

static void launchShortRows(TopKProblem &problem) {
  if (std::optional<int64_t> size = problem.rowSize.known())
    return launchWarpTopK(problem,
                          static_cast<int>(llvm::PowerOf2Ceil(
                              llvm::divideCeil(*size, int64_t(kWarpSize)))));
  problem.host.when(
      problem.rowSize <= 8 * kWarpSize, [&] { launchWarpTopK(problem, 8); },
      [&] { launchWarpTopK(problem, getMaxPerLane(problem)); });
}

// The limits lie about where the simulator's estimate favours another kernel.

static Pred suitsWarps(TopKProblem &problem) {
  if (problem.isStrided)
    return problem.host.boolean(false);
  const Int &size = problem.rowSize;
  // While each row can have a warp of its own, that has the shortest chain.
  Pred areFew = (problem.rows < 2 * problem.policy.multiprocessors) &
                (size <= 8 * kWarpSize);
  Pred fillsWarp =
      (min(size, 1024) * problem.elementBytes >= 1024) & (problem.k <= 8);
  return (size <= kWarpSize * getMaxPerLane(problem)) & (problem.k > 0) &
         (size > kWarpSize) & (problem.k <= kWarpSize) & (areFew | fillsWarp);
}

static Pred suitsTeams(TopKProblem &problem, const TeamPlan &teams) {
  if (problem.isStrided)
    return teams.fits;
  const TopKPolicy &policy = problem.policy;
  // A block that streams a long row needs fewer instructions, unless k is large
  // or the rows leave it many threads. Few long rows are better split.
  Int longest = select(
      teams.keep * 48 >= teams.size, problem.host.i64(2 * policy.teamRowBytes),
      select(problem.rows <= 4 * policy.multiprocessors,
             problem.host.i64(policy.teamRowBytes), policy.teamRowBytes / 2));
  return teams.fits & (teams.size * problem.elementBytes <= longest) &
         ((teams.size <= 4 * policy.minPart) |
          (problem.rows >= 2 * policy.multiprocessors));
}

template <>
void emit<TopKOp>(Host &host, DispatchOp dispatch) {
  TopKProblem problem(host, dispatch, dispatch.getAs<TopKOp>());
  bool hasShortIndices =
      getElementTypeOrSelf(dispatch.getOutputs()[1]).isInteger(32);

  // With k = 0 there is nothing to select, but a window can still be at fault.
  Pred hasWork = (problem.rows > 0) &
                 ((problem.k > 0) | host.boolean(problem.hasWindows()));
  TeamPlan teams(problem);
  Pred byWarps = suitsWarps(problem);
  Pred byTeams = !byWarps & suitsTeams(problem, teams);
  Pred fitsBlock =
      (problem.kept <= getBlockKeepLimit(problem.element)) &
      (host.boolean(hasShortIndices) | (problem.rowSize <= INT32_MAX));
  Pred byBlocks = !byWarps & !byTeams & fitsBlock;
  Pred isLarge = hasWork & !byWarps & !byTeams & !fitsBlock;
  Pred hasLevels = hasWork & (byTeams | byBlocks);

  std::array<Level, 3> levels = planLevels(problem, hasLevels, byTeams, teams);
  LargeTopK large(problem, isLarge);
  host.when(hasWork & byWarps, [&] { launchShortRows(problem); });
  host.when(hasWork & byTeams,
            [&] { launchTeamTopK(problem, teams, levels[0].output); });
  host.when(hasWork & byBlocks, [&] { launchLevel(problem, levels[0]); });
  for (int i : {1, 2}) {
    hasLevels &= levels[i - 1].segments > 1;
    host.when(hasLevels, [&] { launchLevel(problem, levels[i]); });
  }
  host.when(isLarge, [&] { large.launch(); });
}

} // namespace mlir::pluck::kernels
