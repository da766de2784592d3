//===- Problem.h - The operands of a top-k, as kernels see them -----------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_TOPK_PROBLEM_H
#define PLUCK_LIB_KERNELS_TOPK_PROBLEM_H

#include "Dialect/Pluck/IR/Internal/DispatchOps.h"
#include "Kernels/Launch/Kernel.h"
#include "Kernels/TopK/Ranks.h"
#include "pluck/Dialect/Pluck/IR/TopKOps.h"

namespace mlir::pluck::kernels {

/// A top-k on the host.
struct TopKProblem {
  /// `given` describes how `dispatch` reads its scores.
  TopKProblem(Host &host, DispatchOp dispatch, const TopKOp::Adaptor &given);

  bool hasSoftmaxes() { return dispatch.getSoftmaxes() != 0; }
  bool hasWindows() { return op.getStarts() || op.getLengths(); }

  Host &host;
  const TopKPolicy &policy;
  DispatchOp dispatch;
  TopKOp::Adaptor op;
  Type element;
  int elementBytes;
  /// Whether the chip compares two scores in one instruction.
  bool comparesPairs;
  int64_t axis;
  /// Whether the rows lie along another axis than the last.
  bool isStrided;
  Int rows, rowSize, k;
  /// The distance between a row's entries.
  Int stride;
  /// The most real entries in a row of the results.
  Int kept;
};

/// One row of a top-k inside a kernel: its window, and its results. Positions
/// count from the window's start.
class TopKRow {
public:
  TopKRow(TopKProblem &problem, Kernel &k, const UInt &row,
          unsigned positionBits = 32);

  const RankCode &getCode() const { return code; }
  const UInt &getLength() const { return length; }
  /// The scores from the window's start to the next multiple of 16 bytes depend
  /// only on this number of the first, which counts elements.
  UInt getPhase() const;

  UInt loadScore(const UInt &position) const;
  /// The unit number `units + more` of `count` scores each, from `first` on.
  /// There the phase must be a multiple of `count`.
  UInt loadUnit(const UInt &first, int count, const UInt &units,
                int more) const;

  /// Where the scores lie side by side, if they do.
  Buffer getScores() const { return problem.isStrided ? Buffer() : scores; }

  /// Writes an entry of both results. Rank 0 writes padding.
  void write(const UInt &slot, const UInt &rank) const;
  /// The same from a score and its position.
  void writeEntry(const Int &slot, const UInt &bits, const Int &position) const;
  /// Pads the slots `first`, `first + step` and so on, up to k.
  void pad(const UInt &first, const UInt &step) const;

  /// Takes the fused softmaxes of a row that is written. A group of `lanes`
  /// lanes does, and the whole warp calls this.
  void finishSoftmaxes(const UInt &lanes, const Pred &exists) const;

  /// What the results are sorted by, largest first, and back.
  UInt toListOrder(const UInt &rank) const;
  UInt fromListOrder(const UInt &rank) const;

private:
  void readWindow();
  SmallVector<Int> getIndices(const Int &alongAxis) const;
  bool isComputed() const { return !problem.dispatch.getLoad().empty(); }

  TopKProblem &problem;
  Kernel &k;
  RankCode code;
  /// The row's number among all rows, and its parts before and after the axis.
  Int row, outer, inner;
  Int start, firstScore;
  UInt length;
  Buffer scores;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_TOPK_PROBLEM_H
