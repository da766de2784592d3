//===- Warp.h - What the lanes of a warp do together ----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// All 32 lanes must call each of these together. A `width` below 32 splits the
// warp into groups of that many lanes, which must be a power of two.
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_PRIMITIVES_WARP_H
#define PLUCK_LIB_KERNELS_PRIMITIVES_WARP_H

#include "Kernels/Launch/Kernel.h"

namespace mlir::pluck::kernels {

using Combine = function_ref<UInt(const UInt &, const UInt &)>;

/// The value of lane `source`.
UInt shuffle(const UInt &value, const UInt &source);
/// The same among the lanes whose bits are set, which all name the same.
Float shuffleAmong(const UInt &members, const Float &value, const UInt &source);
/// The value of the lane whose number differs in the bits of `mask`.
UInt shuffleXor(const UInt &value, const UInt &mask);
Float shuffleXor(const Float &value, const UInt &mask);

/// One bit for each lane in which `condition` holds.
UInt ballot(const Pred &condition);
Pred anyLane(const Pred &condition);
/// One bit for each lane whose `word` equals this lane's.
UInt findEqualLanes(const UInt &word);
/// The lanes below this one whose bits are set in `votes`.
UInt ballotRank(Kernel &k, const UInt &votes);

/// Every lane gets the result.
UInt warpReduceMax(const UInt &value);
UInt warpReduceSum(const UInt &value);
/// Combines the lanes whose numbers differ only in the bits from `from` up to,
/// but not including, `to`. The order is fixed, and the same in all of them.
Float warpReduce(const Float &value, int from, int to,
                 function_ref<Float(const Float &, const Float &)> combine);

/// Calls `body` with the masks of a butterfly over groups of `width` lanes.
void forEachPartner(Kernel &k, const UInt &width,
                    function_ref<void(const UInt &)> body);

UInt warpInclusiveScan(Kernel &k, const UInt &value, Combine combine);
UInt warpInclusiveSum(Kernel &k, const UInt &value);

/// Sorts each group's values, the largest into its first lane.
UInt warpBitonicSort(Kernel &k, const UInt &value, const UInt &width);
/// The same for a whole warp whose values first rise and then fall, or the
/// reverse.
UInt warpSortBitonicSequence(Kernel &k, const UInt &value);
/// The 32 largest of two sorted warps' worth of values, sorted.
UInt warpMergeLargest(Kernel &k, const UInt &a, const UInt &b);

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_PRIMITIVES_WARP_H
