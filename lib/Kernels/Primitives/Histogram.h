//===- Histogram.h - Counting, to find the bin of a rank ------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_PRIMITIVES_HISTOGRAM_H
#define PLUCK_LIB_KERNELS_PRIMITIVES_HISTOGRAM_H

#include "Kernels/Primitives/Warp.h"

namespace mlir::pluck::kernels {

/// Where the n-th largest item fell.
struct BinChoice {
  UInt bin;
  /// The items in higher bins.
  UInt above;
  /// The items in the bin.
  UInt inside;
};

/// Finds the highest bin at which the counts, summed from the top, reach
/// `need`. They must reach it. One whole warp calls this; `bins` is 1024 or
/// 2048.
BinChoice warpFindBin(Kernel &k, const Buffer &counts, int bins,
                      const UInt &need);

/// Counters of 32 or 64 bits in shared memory. All threads of the block
/// construct it, and pass a barrier before the first `add`.
class BlockHistogram {
public:
  BlockHistogram(Kernel &k, int bins, unsigned bits = 32);

  /// This needs a barrier before the next `add` too.
  void clear() const;

  void add(const UInt &bin) const { (counts + bin).atomicAdd(1); }
  /// Adds an amount of 64 bits. The sum wraps around.
  void add(const UInt &bin, const UInt &amount) const;
  /// In the first of a cluster's `blocks`, adds the others' counts, which must
  /// be at rest.
  void addOtherBlocks(const UInt &blocks) const;
  /// Waits for the block's `add`s, finds the bin and clears the counts. Only
  /// one warp runs `conclude` on the bin, and every thread gets what it gives.
  SmallVector<UInt>
  findBin(const UInt &need,
          function_ref<SmallVector<UInt>(const BinChoice &)> conclude) const;
  const Buffer &getCounts() const { return counts; }

private:
  Kernel &k;
  int bins;
  Buffer counts;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_PRIMITIVES_HISTOGRAM_H
