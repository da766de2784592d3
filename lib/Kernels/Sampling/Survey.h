//===- Survey.h - A guess at where a filter cuts a row --------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_SAMPLING_SURVEY_H
#define PLUCK_LIB_KERNELS_SAMPLING_SURVEY_H

#include "Kernels/Sampling/Row.h"

namespace mlir::pluck::kernels {

/// A histogram of a row's logits, up to the first pass's bound.
class Survey {
public:
  /// `sampled` has the least finite logit of the sample, and the greatest that
  /// is no candidate. The block passes a barrier before the first `add`.
  Survey(const SampleRow &row, const KeyRange &sampled);

  void add(ArrayRef<UInt> data) const;
  /// In the cluster's first block, once all have finished the pass. The
  /// candidates, which `add` has counted too, are so many and weigh so much.
  void finish(const UInt &candidates, const UInt &weight);

  /// Where the k-th largest logit lies. Like the next, it is a guess, and the
  /// whole block calls it.
  KeyRange findKth(const UInt &peak) const;
  /// Where the nucleus of the logits from `floor` on ends. It overwrites
  /// `scratch`.
  KeyRange findNucleus(const Weights &weights, const UInt &floor,
                       const UInt &peak, const BlockHistogram &scratch) const;

private:
  Float getMiddle(const UInt &bin) const;
  KeyRange getKeys(const UInt &lowBin, const UInt &highBin,
                   const UInt &peak) const;

  const SampleRow &row;
  Kernel &k;
  BlockHistogram counts;
  UInt topKey;
  /// The middle of the last bin, and the distance between bins.
  Float top, width;
  Var<UInt> leaders, leadersWeight;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_SAMPLING_SURVEY_H
