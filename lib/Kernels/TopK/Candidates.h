//===- Candidates.h - The scores that pass a filter -----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_TOPK_CANDIDATES_H
#define PLUCK_LIB_KERNELS_TOPK_CANDIDATES_H

#include "Kernels/TopK/Narrow.h"
#include "Kernels/TopK/Segment.h"

namespace mlir::pluck::kernels {

/// How a block samples its segment and keeps candidates, in host values.
struct FilterPlan {
  /// The neighbours that are sampled together: a sector, or 16 elements.
  static int getSampleRun(unsigned elementBits) {
    return std::min(16, static_cast<int>(256 / elementBits));
  }
  /// Which of the samples, counted from the best, is a safe bound if `expected`
  /// of them should reach it.
  Int getSampleRank(const Int &expected) const {
    return expected + max(roughSqrt(20 * expected) + 3, sampleRun + 1);
  }

  Launch launch;
  int sampleRun = 1;
  /// One element in this many is sampled.
  Int sampleRatio;
  /// The most candidates.
  Int capacity;
  /// The dynamic shared memory before the candidates.
  Int stageBytes;
};

/// Ranks of a segment's elements, in shared memory. A filter appends elements
/// with their offsets, and `rankAll` makes ranks of them later, when all lanes
/// have work. `appended` is a counter of the caller's, which starts at zero.
class CandidateList {
public:
  CandidateList(Kernel &k, const Segment &segment, const Tile &tile,
                const FilterPlan &plan);

  /// Deals the candidates out to the block's threads.
  void forEach(function_ref<void(const UInt &)> body) const;
  Pred fits() const { return count <= capacity; }
  /// The warp's room for a tile.
  Buffer getStaged() const;

  /// Takes the ranks at `wanted` offsets.
  void load(const UInt &wanted, function_ref<UInt(const UInt &)> offsetOf);
  /// Takes a sample, and gives a rank that about `sampleRank` of it reach. Each
  /// warp meanwhile asks for `prefetches` tiles in the cache.
  UInt chooseBound(const BlockHistogram &histogram, const UInt &sampleRank,
                   int prefetches);

  void append(const Buffer &appended, const UInt &element,
              const UInt &offset) const;
  /// Appends a lane's `hits` of the tile at `start`. A lane that has any leaves
  /// its `data` staged.
  void appendHits(const Buffer &appended, ArrayRef<UInt> data, const UInt &hits,
                  const UInt &start) const;
  /// Waits for the first `parts` blocks of the cluster, and sets `count`. If
  /// that fits, the first block has all the candidates.
  void gather(const UInt &parts, const Buffer &appended);
  void rankAll(function_ref<void(const UInt &)> visit) const;

  /// The dynamic shared memory: a tile for each warp, and then the ranks.
  Buffer stage, ranks;
  UInt capacity;
  /// The block's number in its cluster.
  UInt part;
  Var<UInt> count;

private:
  UInt toRaw(const UInt &element, const UInt &offset) const;
  void gatherCluster(const UInt &parts, const Buffer &appended);

  Kernel &k;
  const Segment &segment;
  const Tile &tile;
  const RankCode &code;
  const FilterPlan &plan;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_TOPK_CANDIDATES_H
