//===- Regimes.h - The kernels of top-k -----------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_TOPK_REGIMES_H
#define PLUCK_LIB_KERNELS_TOPK_REGIMES_H

#include "Kernels/TopK/Problem.h"

namespace mlir::pluck::kernels {

struct TeamPlan;

/// Rows that fit shared memory, each for a part of a block. Segments of longer
/// columns leave their ranks in `passedOn`, as a `Level` does.
void launchTeamTopK(TopKProblem &problem, const TeamPlan &plan, Value passedOn);

/// Rows of up to `32 * perLane` scores, each in a warp. k is at most 32.
void launchWarpTopK(TopKProblem &problem, int perLane);

/// One launch of a selection by blocks. A row is cut into segments, and the
/// best of each go on to the next level as ranks. The last level has one
/// segment.
struct Level {
  /// The most entries in a row of this level's input.
  Int size;
  Int segments;
  /// The blocks of a cluster, which share a segment.
  Int cluster;
  /// The ranks that it reads and writes, if it does. `input` is null in the
  /// first level, and `output` is unused where `segments` is 1.
  Value input, output;
  /// The `segments` of the two levels before, or 1.
  Int earlier[2];
};

/// The blocks of a cluster that should share a whole row.
Int chooseCluster(TopKProblem &problem);

/// The most that the block kernel can keep, for scores of `element`.
int64_t getBlockKeepLimit(Type element);
/// The longest segment of which the block kernel's sample is dense enough.
Int getBlockSegmentLimit(TopKProblem &problem);
void launchBlockTopK(TopKProblem &problem, const Level &level);

/// The same for k = 1.
void launchArgMax(TopKProblem &problem, const Level &level);

/// Any k and any row, in several launches over the workspace.
class LargeTopK {
public:
  /// Takes workspace only if `chosen`.
  LargeTopK(TopKProblem &problem, const Pred &chosen);
  void launch();

private:
  struct Range;

  Int getShift(Kernel &k, const Int &digit) const;
  Buffer getCounts(Kernel &k, const UInt &row, const Int &digit) const;
  Range replay(Kernel &k, const TopKRow &row, const UInt &number,
               const Int &digits) const;
  void launchOverParts(
      StringRef name, const Int &digits,
      function_ref<void(Kernel &, const TopKRow &, const UInt &, const Range &)>
          body);
  void launchOverSlots(
      StringRef name, const Int &slots, int perBlock, int threads,
      function_ref<void(Kernel &, const TopKRow &, const Int &, const UInt &)>
          body);
  std::pair<UInt, UInt> getPart(Kernel &k, const TopKRow &row) const;
  void forEachInPart(Kernel &k, const TopKRow &row,
                     function_ref<void(const UInt &)> body) const;
  UInt getKept(Kernel &k, const TopKRow &row) const;
  void collectWinners();
  Int sortWinners();

  TopKProblem &problem;
  Host &host;
  int threads;
  unsigned positionBits;
  Type rankType;
  Int keyDigits, digits, parts;
  /// For each row: a histogram for each digit, then the count of collected
  /// ranks.
  Value counts;
  /// Two copies of each row's selected ranks, for the merges to go between.
  Value ranks;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_TOPK_REGIMES_H
