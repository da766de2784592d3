//===- Row.h - A row of logits in a kernel --------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_SAMPLING_ROW_H
#define PLUCK_LIB_KERNELS_SAMPLING_ROW_H

#include "Builder/Rules/Sampling.h"
#include "Kernels/Sampling/Plan.h"

namespace mlir::pluck::kernels {

/// The keys from `low` to `high`, both included.
struct KeyRange {
  UInt low, high;
};

/// A block's row: its clauses, its logits, and their keys, which are those of
/// `RankCode`. Logits are given as f32, or as f64 if they are that.
class SampleRow {
public:
  SampleRow(SamplePlan &plan, Kernel &k);

  Float toLogit(const UInt &bits) const {
    return floatFromBits(bits, plan.problem.element).to(type);
  }
  Float getLogit(const UInt &key) const { return toLogit(code.getScore(key)); }
  /// The least key whose logit is at least `x`, and the greatest at most.
  UInt getKeyFrom(const Float &x) const;
  UInt getKeyUpTo(const Float &x) const;

  /// Gets a tile's number, its position, the lane's units of it, and the bits
  /// of their largest logit.
  using TileVisit = function_ref<void(const UInt &, const UInt &,
                                      ArrayRef<UInt>, const UInt &)>;
  /// Deals the whole row out to the cluster's warps. A NaN comes as -inf, and
  /// so does what lies outside the row. `staged` is the warp's room for a tile.
  void forEachTile(const UInt &part, const Buffer &staged,
                   TileVisit visit) const;
  /// Tile 0 ends where the row's aligned units begin, so this may wrap around.
  UInt getTileStart(const UInt &tile) const {
    return segment.getTileStart(tile - 1);
  }

  SamplePlan &plan;
  Kernel &k;
  Segment segment;
  const RankCode &code;
  Type type;
  /// The row's number.
  Int number;
  UInt size, blocks;
  SampleRule rule;
  /// The keys of the least finite logit and of +inf.
  UInt lowestKey, highestKey;

private:
  UInt findBest(ArrayRef<UInt> data) const;
  void mend(const UInt &start, const Buffer &staged) const;
};

/// A row's weights, once its largest logit is known.
class Weights {
public:
  Weights(const SampleRow &row, const UInt &peak)
      : row(row), scale(row.rule, row.getLogit(peak), row.size.to<Int>(64)) {}

  Float estimate(const Float &logit) const;
  UInt weigh(const Float &logit) const;
  UInt weighKey(const UInt &key) const { return weigh(row.getLogit(key)); }

private:
  const SampleRow &row;
  WeightScale scale;
};

/// A float from 0 to 2^63 as the nearest integer.
UInt roundToWeight(const Float &x);

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_SAMPLING_ROW_H
