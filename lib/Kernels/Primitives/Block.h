//===- Block.h - What the threads of a block do together ------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// All threads of the block must call each of these together. Each has its
// barriers inside: it sees what the block wrote before, and may be called again
// at once.
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_PRIMITIVES_BLOCK_H
#define PLUCK_LIB_KERNELS_PRIMITIVES_BLOCK_H

#include "Kernels/Primitives/Warp.h"

namespace mlir::pluck::kernels {

/// Calls `use(i, load(i))` for `i` in `[0, count)`, dealt out to the block's
/// threads, with several loads in flight in each. It has no barrier.
void forEachLoaded(Kernel &k, const UInt &count,
                   function_ref<UInt(const UInt &)> load,
                   function_ref<void(const UInt &, const UInt &)> use);

/// A value of each thread, and what reduces it over a warp.
struct Reduced {
  UInt value;
  UInt (*overWarp)(const UInt &);
};

/// Each of `values` reduced over the block, in every thread. Zero must change
/// no result.
SmallVector<UInt> blockReduce(Kernel &k, ArrayRef<Reduced> values);

/// The largest of each of `values` over the block, in every thread.
SmallVector<UInt> blockReduceMax(Kernel &k, ArrayRef<UInt> values);

/// Calls `emit(i, sum of the values before i, value i)` for `i` in `[0,
/// count)`, and gives the total. Zero must be the identity of `combine`.
UInt blockExclusiveScan(
    Kernel &k, const UInt &count, Type type,
    function_ref<UInt(const UInt &)> valueAt, Combine combine,
    function_ref<void(const UInt &, const UInt &, const UInt &)> emit);

/// Runs `body` in the first warp alone. Every thread gets what it gives.
SmallVector<UInt> inFirstWarp(Kernel &k,
                              function_ref<SmallVector<UInt>()> body);

/// Sorts `count` values in shared memory, the largest first.
void blockBitonicSort(Kernel &k, const Buffer &values, const UInt &count);

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_PRIMITIVES_BLOCK_H
