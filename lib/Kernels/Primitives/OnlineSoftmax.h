//===- OnlineSoftmax.h - A softmax over a stream --------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_PRIMITIVES_ONLINESOFTMAX_H
#define PLUCK_LIB_KERNELS_PRIMITIVES_ONLINESOFTMAX_H

#include "Kernels/Primitives/Warp.h"

namespace mlir::pluck::kernels {

/// 2 to the power of `x`, by the chip's approximation in f32.
Float exp2(const Float &x);
/// The same, but a result that would be subnormal in f32 is 0. On the chip that
/// takes one instruction in place of four.
Float exp2Flushed(const Float &x);

/// Replaces `count` floats that the warp has just written by their softmax.
/// Each group of `lanes` lanes has a row of its own.
void warpSoftmax(Kernel &k, const Buffer &row, Type element, const Int &count,
                 const UInt &lanes);

/// The softmax-weighted sum of a stream of rows. It keeps the largest score so
/// far, and sums that are relative to it. A score's weight is 2 to the power of
/// `unit` times the score, and -inf adds nothing.
class OnlineSoftmax {
public:
  /// This lane sums `columns` columns, in the type of `unit`, which is
  /// positive.
  OnlineSoftmax(const Float &unit, int columns);

  /// Takes in `scores`, and gives the weight of each one's row.
  SmallVector<Float> addScores(ArrayRef<Float> scores);
  /// The same where groups of `width` lanes hold the scores and the columns of
  /// one stream between them. `joinLanes` must follow the last call. For speed,
  /// a subnormal weight is 0.
  SmallVector<Float> addSpreadScores(ArrayRef<Float> scores, int width);
  void joinLanes(int width);
  /// In place of those scores: takes the start of the state of a stream that
  /// has taken them, and sums other columns.
  void follow(ArrayRef<Float> leader);

  /// The caller adds each row to these, times its weight.
  Registers<Float> &getSums() { return sums; }

  /// All that `merge` needs to take in this stream: `kExtraState` numbers more
  /// than there are columns.
  SmallVector<Float> getState() const;
  static constexpr int kExtraState = 2;
  void merge(ArrayRef<Float> state);
  /// The same stream for at most `count` of the columns, from `first` on.
  OnlineSoftmax slice(size_t first, size_t count) const;

  /// Zeros if nothing was added. A `sink` is one more score, in natural units.
  SmallVector<Float> getResult(const std::optional<Float> &sink) const;
  /// The natural log of the sum of weights: -inf if nothing was added.
  Float getLogSum() const;

private:
  void rescale(const Float &newPeak, Float (*power)(const Float &) = exp2);
  void raisePeak(const Float &newPeak);

  Float unit;
  Var<Float> peak;
  Var<Float> total;
  Registers<Float> sums;
};

/// Merges the sums of `count` groups of `lanes` lanes, in a fixed order. `Sums`
/// has the `getState` and the `merge` of an `OnlineSoftmax`.
template <typename Sums>
void mergeLaneGroups(Kernel &k, Sums &sums, const UInt &count,
                     const UInt &lanes) {
  forEachPartner(k, count, [&](const UInt &group) {
    SmallVector<Float> state = sums.getState();
    for (Float &number : state)
      number = shuffleXor(number, group * lanes);
    sums.merge(state);
  });
}

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_PRIMITIVES_ONLINESOFTMAX_H
