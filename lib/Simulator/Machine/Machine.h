//===- Machine.h - The state of a running kernel --------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_SIMULATOR_MACHINE_MACHINE_H
#define PLUCK_LIB_SIMULATOR_MACHINE_MACHINE_H

#include "Simulator/Error.h"
#include "Simulator/Machine/Agents.h"
#include "Simulator/Machine/DeviceMemory.h"
#include "Simulator/Machine/Estimate.h"
#include "Simulator/Machine/Races.h"
#include "Simulator/PTX/Program.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <set>
#include <span>
#include <utility>

namespace ptxsim {

inline constexpr unsigned kLanes = 32;
inline constexpr Mask kAllLanes = ~Mask(0);

/// Where each space lies among generic addresses, below all of global memory.
inline constexpr uint64_t kWindowBytes = uint64_t(1) << 32;
inline constexpr uint64_t getWindow(Space space) {
  return space == Space::Shared  ? 1 * kWindowBytes
         : space == Space::Local ? 2 * kWindowBytes
         : space == Space::Param ? 3 * kWindowBytes
                                 : 0;
}
/// A shared address has 1 + a block's rank in its cluster above this many bits,
/// or 0 there for the thread's own block.
inline constexpr int kSharedBits = 24;

template <typename Body>
void forEachLane(Mask lanes, Body body) {
  for (; lanes; lanes &= lanes - 1)
    body(static_cast<unsigned>(std::countr_zero(lanes)));
}

using Dim3 = std::array<unsigned, 3>;
inline uint64_t getVolume(const Dim3 &size) {
  return uint64_t(size[0]) * size[1] * size[2];
}

struct Counters {
  uint64_t warpInstructions = 0;
  uint64_t mmaInstructions = 0, wgmmaInstructions = 0;
  uint64_t globalBytes = 0;
  /// Those of them that lie in the host's memory.
  uint64_t hostBytes = 0;
  /// Passes through shared memory beyond the one that each access needs.
  uint64_t bankConflicts = 0;
  uint64_t sharedAccesses = 0;
  uint64_t mostInstructionsInBlock = 0;

  // For the estimate.
  /// Each sector counts once if it is read, and once if it is written.
  uint64_t distinctBytes = 0;
  uint64_t issueSlots = 0, mostSlotsInBlock = 0;
  Cycle longestChain = 0;
  /// The cycles that `wgmma` takes, summed over the warps.
  uint64_t tensorSlots = 0;
};

struct Launch {
  const Program *program = nullptr;
  Dim3 grid{}, block{}, cluster = {1, 1, 1};
  size_t dynamicSharedBytes = 0;
  std::vector<uint8_t> parameters;

  DeviceMemory *memory = nullptr;
  int device = 0;
  /// 90 for sm_90.
  int chip = 0;
  bool sanitizes = true;
  /// 0 runs everything in order.
  uint64_t seed = 0;
  /// How many clusters may be alive at once, when they wait on one another.
  uint64_t residentClusters = 1;

  Counters counters;
  /// The forms of `wgmma` operands and of tensor copies that it has used.
  std::set<std::string> layouts;
  /// How often each instruction was issued, if it has that size.
  std::vector<uint64_t> profile;
  /// Counts stores and exits: what could end another thread's wait.
  uint64_t progress = 0;
  Allocation *lastAllocation = nullptr;
  Time clock = 1;
  Shadow globalShadow;
  SectorSet sectorsRead, sectorsWritten;
  /// By block: its last fence or release.
  std::unordered_map<uint32_t, Time> releasedAt;
};

/// Runs all blocks. Throws an `Error` at the first defect.
void run(Launch &launch);

/// One register of all lanes. A narrower value is read from its low bits.
struct alignas(64) Row : std::array<uint64_t, kLanes> {};

struct Block;

/// Lanes of a warp that are at the same instruction.
struct Path {
  enum State : uint8_t {
    Ready,
    Spinning,
    AtCollective,
    Awaiting,
    AtBarrier,
    AtClusterWait
  };
  uint32_t pc;
  Mask lanes;
  State state = Ready;
};

/// A `cp.async` whose data has been read, and is not yet in shared memory.
struct PendingCopy {
  const Instruction *instruction;
  unsigned lane;
  uint64_t destination;
  uint32_t group;
  bool isPoisoned;
  std::array<uint8_t, 16> data;
};

struct Warp {
  enum class Stop : uint8_t { Waiting, Spinning, OutOfTime };

  /// Sets the registers that are the same in every block.
  Warp(Launch &launch, unsigned number);
  void start(Block &newBlock);
  /// Runs until every path waits or has ended, or for about `budget`
  /// instructions.
  Stop run(int64_t budget);

  [[noreturn]] void fail(unsigned lane, const Instruction &instruction,
                         CUresult code, const std::string &message) const;
  /// Fails if a lane would `use` a value that comes from unwritten memory.
  void requireDefined(const Instruction &instruction, Register source,
                      Mask lanes, const char *use) const;
  void setPoison(Register result, Mask lanes, Mask poisoned) {
    poison[result] = (poison[result] & ~lanes) | (poisoned & lanes);
  }
  /// Notes why some register is about to be poisoned.
  void notePoison(std::string origin);

  Mask getTruth(Register predicate) const {
    Mask truth = 0;
    for (unsigned lane = 0; lane < kLanes; ++lane)
      truth |= static_cast<Mask>(rows[predicate][lane] & 1) << lane;
    return truth;
  }
  Mask getTruth(const Instruction &instruction, unsigned source) const {
    return getTruth(instruction.sources[source]) ^
           (0 - (instruction.negated >> source & 1));
  }
  /// Notes what a strong read saw. Seeing the same twice in a row is spinning.
  void notePoll(const Instruction &instruction, uint64_t digest);

  Launch *launch;
  Block *block = nullptr;
  unsigned number;
  /// The lanes that the block has, and those of them that have not exited.
  Mask existing = 0, alive = 0;
  std::vector<Path> paths;
  std::vector<Row> rows;
  /// For each register, the lanes in which it comes from unwritten memory.
  std::vector<Mask> poison;
  /// Empty until there is any.
  std::string poisonOrigin;
  Mask carry = 0;
  std::vector<uint8_t> local, localWritten;
  std::vector<PendingCopy> pendingCopies;
  std::array<uint32_t, kLanes> committedGroups{};
  std::array<uint64_t, 8> polls{};
  bool isSpinning = false;
  Timeline timeline;

  /// When this warp last synchronized with each warp, and each lane with each
  /// lane.
  std::array<Time, 32> warpSyncedAt{};
  std::vector<std::array<Time, kLanes>> laneSyncedAt;
  /// Its last arrivals at the cluster's barrier, in even and in odd phases.
  std::array<Time, 2> arrivedAt{};
  unsigned clusterWaits = 0;
  Mask arrivedLanes = 0;

  bool isBlocked = false;
  AsyncClock asyncClock;
  Products products;
  Time committedStores = 0;
  /// For each thread, once `setmaxnreg` has changed them.
  int registers = 0;

private:
  Path *choosePath(uint32_t &meetsAt);
  bool runCollective(const Instruction &instruction, Path &path, Mask active);
  void execute(const Instruction &instruction, Mask active);
  void runPath(Path &path, uint32_t meetsAt, int64_t &budget);
};

struct Cluster;

struct Barrier {
  unsigned arrived = 0;
  /// For `bar.red`.
  unsigned votes = 0;
  bool hasCount = false;
  uint32_t warps = 0;
  Cycle lastArrival = 0;
};

struct Block {
  Cluster *cluster = nullptr;
  uint32_t number = 0;
  unsigned rank = 0;
  Dim3 index{};
  std::vector<Warp> warps;
  unsigned aliveThreads = 0;
  uint64_t instructions = 0;
  std::vector<uint8_t> shared, sharedWritten;
  Shadow shadow;
  std::array<Barrier, 16> barriers;
  Time syncedAt = 0, acquiredAt = 0;
  /// By their addresses.
  std::map<uint64_t, MBarrier> mbarriers;
  /// The copies that each agent of the mbarriers has started.
  std::array<Time, Agent::kCount> copies{};
  unsigned initializedMBarriers = 0;
  /// What `setmaxnreg` has set free, for one thread of a warp.
  int spareRegisters = 0;
};

struct Cluster {
  std::vector<Block> blocks;
  unsigned arrived = 0;
  /// The phases of its barrier that are complete.
  unsigned phases = 0;
  /// When the last thread arrived, and when the last phase was complete.
  Cycle lastArrival = 0, completedAt = 0;
};

bool isSpecialRegister(const std::string &name);

// Barriers.cpp
void synchronizeLanes(Warp &warp, Mask lanes);
void arriveAtBarrier(Warp &warp, const Instruction &instruction, Mask lanes);
void arriveAtCluster(Warp &warp, const Instruction &instruction, Mask lanes);
void waitForCluster(Warp &warp, const Instruction &instruction, Mask lanes);
/// Releases what waited only for threads that have exited.
void noteExit(Warp &warp, Mask lanes);
/// The cases of `Instruction::variant` in a barrier.
enum BarrierKind : uint8_t { kSync, kArrive, kCount, kAll, kAny };

// Agents.cpp
/// Tries again the instructions that have blocked the block's warps.
void wake(Block &block);
void runProxyFence(Warp &warp, const Instruction &instruction, Mask lanes);
/// Fails if an instruction touches a register of a product that is in flight.
void checkProductUses(Warp &warp, const Instruction &instruction, Mask lanes);
/// Fails if a copy into the block's memory may outlive it.
void checkCopiesEnded(Warp &warp, const Instruction &exit, Mask lanes);

// MBarrier.cpp
MBarrier &findMBarrier(Warp &warp, unsigned lane,
                       const Instruction &instruction, uint64_t address);
/// Ends the open phase, if it waits for nothing more.
void advancePhase(Warp &warp, MBarrier &barrier);
/// Lets each `try_wait` that is blocked give false. Gives whether there is any.
bool timeOut(Warp &warp);

// Access.cpp and Races.cpp

/// `Rewrite` stores the value that is there already, which cannot harm a write.
enum class Access : uint8_t { Read, Write, Rewrite };

struct Location {
  std::string describe() const;

  uint8_t *data;
  /// Null where they are not kept.
  uint8_t *written;
  Shadow *shadow;
  Space space;
  uint64_t address;
};

/// The accesses of one instruction of a warp, which it counts when it ends.
class WarpAccess {
public:
  WarpAccess(Warp &warp, const Instruction &instruction, Space space,
             unsigned bytes)
      : warp(warp), instruction(instruction), space(space), bytes(bytes) {}
  WarpAccess(const WarpAccess &) = delete;
  ~WarpAccess();

  /// Checks bounds and alignment, and notes the access for the counters.
  Location locate(unsigned lane, uint64_t address);
  /// Gives whether all of it had been written.
  bool read(unsigned lane, const Location &location, void *data);
  void write(unsigned lane, const Location &location, const void *data,
             bool isDefined);

private:
  Location locateGlobal(unsigned lane, uint64_t address);
  Location locateShared(unsigned lane, uint64_t address);
  [[noreturn]] void failOutside(unsigned lane, const Location &location,
                                const std::string &bounds);

  Warp &warp;
  const Instruction &instruction;
  Space space;
  unsigned bytes;
  unsigned sectorCount = 0;
  std::array<uint64_t, kLanes> sectors;
  bool writes = false, isRemote = false;
  Mask sharedLanes = 0;
  std::array<uint32_t, kLanes> sharedAddresses;
};

/// Notes a fence or a release, which may hand the block's accesses to other
/// threads.
void noteRelease(Warp &warp);
void checkRaces(Warp &warp, unsigned lane, const Instruction &instruction,
                const Location &location, unsigned bytes, Access access,
                std::optional<Agent> agent = std::nullopt);

/// An agent's accesses of its block's shared memory, 16 bytes at a time.
struct AgentAccess {
  /// Gives whether all of it had been written.
  bool read(uint32_t address, void *data) const;
  void write(uint32_t address, const void *data, bool isDefined) const;
  Location locate(uint32_t address, Access access) const;

  Warp &warp;
  unsigned lane;
  const Instruction &instruction;
  Agent agent;
};

} // namespace ptxsim

#endif // PLUCK_LIB_SIMULATOR_MACHINE_MACHINE_H
