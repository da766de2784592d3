//===- Passes.h - The passes of a sample over its row ---------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_SAMPLING_PASSES_H
#define PLUCK_LIB_KERNELS_SAMPLING_PASSES_H

#include "Kernels/Primitives/Block.h"
#include "Kernels/Sampling/Survey.h"

namespace mlir::pluck::kernels {

/// What the last pass found about its *bracket*: the keys from `low` to `high`.
struct Tally {
  explicit Tally(const SampleRow &row);

  Var<UInt> low, high;
  /// The entries in the bracket, and above it.
  Var<UInt> inside, above;
  /// No entry in the bracket is outside these.
  Var<UInt> least, most;
  /// Whether the first block has the bracket's entries as candidates.
  Var<Pred> isHeld;
  /// Whether it was a later pass, which alone gives what follows.
  Var<Pred> isWeighed;
  /// The weight in the bracket, from its low end on, and from the floor on.
  Var<UInt> insideWeight, reachedWeight, keptWeight;
  /// The least key from the bracket's low end on, if the op has cutoffs.
  Var<UInt> leastReached;
};

/// All blocks of the row's cluster take each pass together, and get its tally.
class Passes {
public:
  explicit Passes(const SampleRow &row);

  /// Finds the largest logit, and keeps the largest few.
  void readFirst();
  /// Weighs the logits from `floor` on. `byWeight` says what `zoom` adds up.
  void readAgain(const Weights &weights, const KeyRange &bracket,
                 const UInt &floor, const Pred &byWeight);

  /// The bins of `zoom` are 2 to the power of this many keys wide.
  UInt getZoomShift() const {
    return bitLength((tally.high - tally.low) / kNarrowBins);
  }
  /// The bin of `stretches` for a tile, and the first tile of a bin.
  UInt getStretch(const UInt &tile) const {
    return kNarrowBins - 1 - (tile >> stretchShift);
  }
  UInt getFirstTile(const UInt &stretch) const {
    return (kNarrowBins - 1 - stretch) << stretchShift;
  }

  const SampleRow &row;
  Kernel &k;
  CandidateList list;
  BlockHistogram counts;
  /// After a later pass, the block's share of the bracket by key, and of
  /// `reachedWeight` by position. The row's first stretch has the highest bin.
  BlockHistogram zoom, stretches;
  Tally tally;

  /// The rest is what the first pass leaves. The key of the largest logit:
  UInt peak;
  /// Whether so many logits equal the one just below its bracket that they were
  /// left out.
  Var<Pred> skippedTies;
  Pred isSurveyed;
  std::optional<Survey> survey;

private:
  KeyRange takeSample(const UInt &sampleRank);
  /// Ends a pass: reduces `values` over the cluster, and gathers the
  /// candidates.
  SmallVector<UInt> finish(ArrayRef<Reduced> values);

  Buffer appended;
  UInt stretchShift;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_SAMPLING_PASSES_H
