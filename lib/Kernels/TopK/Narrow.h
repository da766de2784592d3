//===- Narrow.h - Finding the n-th best rank by histograms ----------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_TOPK_NARROW_H
#define PLUCK_LIB_KERNELS_TOPK_NARROW_H

#include "Kernels/Primitives/Histogram.h"
#include "Kernels/TopK/Ranks.h"

namespace mlir::pluck::kernels {

inline constexpr int kNarrowBins = 1024;

/// Calls its argument with each rank of a set, dealt out to the block's
/// threads.
using RankSet = function_ref<void(function_ref<void(const UInt &)>)>;

/// A bound that from `need` to `need + slack` ranks of the set reach. None is
/// above `high`, and at least `need` reach `low`. Each pass spreads what is
/// left of that range over the bins, so it needs no buffer whatever the data.
UInt narrow(Kernel &k, const BlockHistogram &histogram, const RankCode &code,
            RankSet ranks, const UInt &low, const UInt &high, const UInt &need,
            const UInt &slack);

/// The same for whole scores: a key that keeps the `need` best ranks and their
/// ties, and no other. With `weigh`, a rank counts as much as that gives, and
/// the histogram has 64 bits.
UInt narrowToKey(Kernel &k, const BlockHistogram &histogram,
                 const RankCode &code, RankSet ranks, const UInt &low,
                 const UInt &high, const UInt &need,
                 function_ref<UInt(const UInt &)> weigh = nullptr);

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_TOPK_NARROW_H
