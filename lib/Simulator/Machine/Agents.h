//===- Agents.h - What works beside the threads ---------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An *agent* accesses shared memory while the threads go on: a warpgroup's
// tensor cores, a warp's bulk stores, or the copies that report to one
// mbarrier. The simulator does such an operation when it is issued, and stamps
// its accesses with the agent and the operation's number. Only a wait, or
// synchronization with a warp that has waited, orders them. So a missing wait
// is a race.
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_SIMULATOR_MACHINE_AGENTS_H
#define PLUCK_LIB_SIMULATOR_MACHINE_AGENTS_H

#include "Simulator/Machine/Estimate.h"
#include "Simulator/Machine/Races.h"
#include <algorithm>
#include <deque>

namespace ptxsim {

struct Agent {
  enum : uint8_t {
    kFirstWarpgroup = 0,
    kFirstStorer = 8,
    kFirstMBarrier = 40,
    kCount = 96
  };
  unsigned number;
  /// From 1.
  Time operation;
};

/// What a warp knows beyond its barriers.
struct AsyncClock {
  void learn(const AsyncClock &other) {
    raise(ended, other.ended);
    raise(fenced, other.fenced);
  }
  template <size_t Size>
  static void raise(std::array<Time, Size> &own,
                    const std::array<Time, Size> &other) {
    for (size_t i = 0; i < Size; ++i)
      own[i] = std::max(own[i], other[i]);
  }

  /// For each agent, its operations that have ended.
  std::array<Time, Agent::kCount> ended{};
  /// For each warp, the time before which a proxy fence covers its writes.
  std::array<Time, 32> fenced{};
};

struct MBarrier {
  /// What the arrivals of a phase hand to those that wait for it.
  struct Handover {
    std::array<Time, 32> warpSyncedAt{};
    AsyncClock clock;
    Cycle cycle = 0;
  };

  int64_t expected = 0, pending = 0, pendingBytes = 0;
  uint64_t phase = 0;
  unsigned agent = 0;
  /// Of the phase that is open, and of the one before.
  Handover open, complete;
};

/// How the sanitizer sees a register in a kernel that has `wgmma`.
struct ProductUse {
  /// The last group of products that names it.
  Time group = 0;
  /// Whether they write it.
  bool isSum = false;
  /// The `wgmma.fence` that must precede a product that names it.
  Time neededFence = 0;
};

/// A warp's groups of products.
struct Products {
  Time committed = 0, awaited = 0, fences = 0;
  /// When the tensor cores end each group that has not been awaited, and then
  /// all work so far.
  std::deque<Cycle> groupEnds;
  Cycle end = 0;
  std::vector<ProductUse> uses;
};

/// What the simulator keeps in a `CUtensorMap`.
struct TensorMap {
  static constexpr uint32_t kMagic = 0x70616d74;
  uint32_t magic = kMagic;
  uint8_t rank = 0, elementBytes = 0;
  /// 16 for none.
  uint8_t swizzleBytes = 0;
  /// Libraries clear a bit in this word of a chip's map.
  uint64_t unused = 0;
  uint64_t address = 0;
  std::array<uint64_t, 5> sizes{}, strideBytes{};
  std::array<uint16_t, 5> box{};
};

/// Bits 7 and up of a shared address choose among the 16-byte units of a row.
inline uint32_t swizzle(uint32_t address, unsigned swizzleBytes) {
  return address ^ (address >> 3 & (swizzleBytes - 16));
}

} // namespace ptxsim

#endif // PLUCK_LIB_SIMULATOR_MACHINE_AGENTS_H
