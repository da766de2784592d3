//===- Problem.h - The operands of a top-k, as kernels see them -----------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_TOPK_PROBLEM_H
#define PLUCK_LIB_KERNELS_TOPK_PROBLEM_H

#include "Kernels/Builder/Kernel.h"
#include "Kernels/TopK/Ranks.h"
#include "pluck/Dialect/Pluck/IR/DispatchOps.h"
#include "pluck/Dialect/Pluck/IR/TopKOps.h"

namespace mlir::pluck::kernels {

/// A top-k on the host.
struct TopKProblem {
  TopKProblem(Host &host, DispatchOp dispatch);

  bool hasWindows() { return op.getStarts() || op.getLengths(); }

  Host &host;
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
  /// The window's first score.
  const Buffer &getScores() const { return scores; }

  UInt loadScore(const UInt &position) const;
  /// Applies the dispatch's load region to a unit whose first score is at
  /// `position`.
  UInt finishLoad(const UInt &unit, const UInt &position) const;

  /// Writes an entry of both results. Rank 0 writes padding.
  void write(const UInt &slot, const UInt &rank) const;
  /// Pads the slots `first`, `first + step` and so on, up to k.
  void pad(const UInt &first, const UInt &step) const;

  /// What the results are sorted by, largest first, and back.
  UInt toListOrder(const UInt &rank) const;
  UInt fromListOrder(const UInt &rank) const;

private:
  void readWindow();
  UInt applyRegion(Region &region, const UInt &bits,
                   const Int &alongAxis) const;
  void writeEntry(const Int &slot, const UInt &bits, const Int &position) const;

  TopKProblem &problem;
  Kernel &k;
  RankCode code;
  /// The row's number among all rows, and its parts before and after the axis.
  Int row, outer, inner;
  Int start;
  UInt length;
  Buffer scores;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_TOPK_PROBLEM_H
