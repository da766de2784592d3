//===- Ring.h - Tiles in shared memory, for wgmma -------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A block has a warpgroup of *producers*, which fill a ring of stages with
// tiles of keys and values, and one or two warpgroups of *consumers*, which
// multiply.
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_ATTENTION_RING_H
#define PLUCK_LIB_KERNELS_ATTENTION_RING_H

#include "Kernels/Attention/Plan.h"
#include "Kernels/Primitives/Warpgroup.h"

namespace mlir::pluck::kernels {

/// What a kernel with a ring is compiled for. All places are in bytes of shared
/// memory.
struct RingConfig {
  /// Without `hasValues`, they are the first columns of the keys. The kernel
  /// gets `ownBytes` for itself.
  RingConfig(const Host &host, std::array<int, 2> columns, int consumers,
             bool hasValues = true, int ownBytes = 0);

  /// Whether the registers have no room for the queries.
  bool sharesQueries() const { return std::max(columns[0], columns[1]) > 128; }
  int getStageBytes() const {
    return SwizzledMatrix::getBytes(columns[0]) +
           (hasValues ? SwizzledMatrix::getBytes(columns[1]) : 0);
  }
  int getQueriesAt() const { return stages * getStageBytes(); }
  int getOwnAt() const {
    return getQueriesAt() + (sharesQueries()
                                 ? (hasValues ? consumers : 1) *
                                       SwizzledMatrix::getBytes(columns[0])
                                 : 0);
  }
  int getPositionsAt() const { return getOwnAt() + ownBytes; }
  int getMBarriersAt() const {
    return getPositionsAt() + stages * 4 * kTileSlots;
  }
  int getBytes() const { return getMBarriersAt() + stages * 16; }
  /// The producer warps that share a stage, and the slots of each.
  int getStageWarps() const { return kGroupWarps / stages; }
  int getWarpSlots() const { return kTileSlots / getStageWarps(); }
  Launch getLaunch(const Int &blocks) const;

  /// The values fill whole panels.
  std::array<int, 2> columns;
  int consumers;
  bool hasValues;
  int ownBytes;
  int stages;
  /// The blocks that are to fit a multiprocessor.
  int resident;
};

/// Where the keys and the values come from, in host values.
struct RingSource {
  /// Only with `hasRuns` may neighbouring rows arrive by tensor copies.
  RingSource(Host &host, const Sweep &sweep, const RingConfig &config,
             bool hasRuns);

  const Sweep &sweep;
  /// Whether the values are the start of the keys, and are not loaded again.
  Pred valuesAreKeys;
  SmallVector<TensorMap, 2> maps;
};

class Ring {
public:
  /// The position or -1 of `count` neighbouring slots of a tile.
  using FindKeys = function_ref<SmallVector<Int>(const Int &tile,
                                                 const UInt &first, int count)>;
  /// A tile that has arrived.
  struct Stage {
    Int tile;
    UInt number;
    std::array<SwizzledMatrix, 2> others;
    Buffer positions;
  };
  /// Turns a tile's scores into weights. It is called while the tensor cores
  /// work, and calls `await` before it reads the scores.
  using Weigh =
      function_ref<SumTile(const Stage &, function_ref<SumTile()> await)>;

  Ring(Kernel &k, const RingConfig &config, const RingSource &source);

  /// The whole block calls this. The consumers run `consume`.
  void run(const Int &tiles, const HeadReader &reader, FindKeys findKeys,
           function_ref<void()> consume);

  /// The rest is for consumers. They are numbered from 0.
  const UInt &getConsumer() const { return warpgroup; }
  /// Copies the warpgroup's queries to shared memory. `locate` gives the number
  /// of one of the warp's 16, across all heads, and whether it exists.
  SwizzledMatrix
  shareQueries(function_ref<std::pair<Int, Pred>(const UInt &)> locate) const;
  /// Attention's loop, in which each consumer has rows of its own.
  void attend(const GroupFactor &queries, const CarriedTile &sums,
              Weigh weigh) const;

  /// `body` releases each stage, when its products have ended.
  void forEachTile(function_ref<void(const Stage &)> body) const;
  void release(const UInt &stage) const;
  /// Waits until the other consumer passes the turn.
  void takeTurn() const;
  void passTurn() const;

private:
  /// One that is as wide as the keys.
  SwizzledMatrix getMatrix(const UInt &offset) const;
  Stage getStage(const Int &tile, const UInt &number) const;
  Buffer getMBarrier(const UInt &stage, bool isFull) const {
    return (shared + config.getMBarriersAt()).as(k.getI64Type()) + 2 * stage +
           int64_t{isFull};
  }
  void await(const Buffer &mbarrier, const UInt &parity) const;
  void arrive(const Buffer &mbarrier) const;
  Pred loads(int array) const;
  void copyRun(const Stage &stage, const UInt &firstSlot, const Int &position,
               const HeadReader &reader) const;
  void gather(const Stage &stage, const UInt &firstSlot,
              const HeadReader &reader) const;
  void fill(const Int &tile, const UInt &parity, const HeadReader &reader,
            FindKeys findKeys) const;
  void produce(const HeadReader &reader, FindKeys findKeys) const;

  Kernel &k;
  const RingConfig &config;
  const RingSource &source;
  const Sweep &sweep;
  Buffer shared;
  UInt warpgroup;
  Int tiles;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_ATTENTION_RING_H
