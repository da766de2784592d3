//===- OnlineSoftmax.h - A weighted sum in one pass -----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_COLLECTIVES_ONLINESOFTMAX_H
#define PLUCK_LIB_KERNELS_COLLECTIVES_ONLINESOFTMAX_H

#include "Kernels/Collectives/Warp.h"

namespace mlir::pluck::kernels {

/// The softmax-weighted sum of a stream of rows. It keeps the largest score so
/// far, and sums that are relative to it. Scores are in units of log 2, and
/// -inf adds nothing.
class OnlineSoftmax {
public:
  /// This lane sums `columns` columns, in `type`.
  OnlineSoftmax(Builder &builder, Type type, int columns);

  /// Takes in `scores`, and gives the weight of each one's row.
  SmallVector<Float> addScores(ArrayRef<Float> scores);
  void addRow(const Float &weight, ArrayRef<Float> row);

  /// Merges the streams of the warp's groups of `width` lanes, in a fixed
  /// order.
  void mergeGroups(int width);

  /// Zeros if nothing was added.
  SmallVector<Float> getResult() const;
  /// The natural log of the sum of weights: -inf if nothing was added.
  Float getLogSum() const;

private:
  void rescale(const Float &newPeak);

  Var<Float> peak;
  Var<Float> total;
  Registers<Float> sums;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_COLLECTIVES_ONLINESOFTMAX_H
