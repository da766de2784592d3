//===- Scheduler.cpp - Running a grid -------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Clusters run one at a time, each to its end. Only when the ones that are
// alive spin does the next one start beside them, as far as they fit the chip
// together.
//
//===----------------------------------------------------------------------===//

#include "Simulator/Machine/Machine.h"

#include <list>
#include <numeric>
#include <random>

namespace ptxsim {

/// Spinning for this many rounds, with no store or exit anywhere, is a
/// deadlock.
static constexpr int kPatience = 20000;

namespace {
class Scheduler {
public:
  explicit Scheduler(Launch &launch) : launch(launch), random(launch.seed) {
    for (int i = 0; i < 3; ++i)
      clusters[i] = launch.grid[i] / launch.cluster[i];
    if (launch.seed == 0)
      return;
    order.resize(getVolume(clusters));
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
  }

  void run();

private:
  struct Round {
    bool ranAny = false, anySpins = false, anyBusy = false;
  };

  void startBlock(Block &block, uint64_t clusterNumber);
  void admit();
  void retire();
  Round runRound();
  [[noreturn]] void failStuck(bool spins) const;

  Launch &launch;
  std::mt19937_64 random;
  Dim3 clusters{};
  std::vector<uint64_t> order;
  uint64_t started = 0;
  /// A finished cluster keeps its memory for the next.
  std::list<Cluster> running, idle;
  std::vector<Warp *> warps;
};
} // namespace

void Scheduler::startBlock(Block &block, uint64_t clusterNumber) {
  uint64_t rank = block.rank;
  for (int i = 0; i < 3; ++i) {
    block.index[i] = clusterNumber % clusters[i] * launch.cluster[i] +
                     rank % launch.cluster[i];
    clusterNumber /= clusters[i];
    rank /= launch.cluster[i];
  }
  block.number =
      (block.index[2] * launch.grid[1] + block.index[1]) * launch.grid[0] +
      block.index[0];
  block.aliveThreads = getVolume(launch.block);
  block.instructions = 0;
  block.barriers = {};
  block.mbarriers.clear();
  block.copies = {};
  block.initializedMBarriers = block.spareRegisters = 0;
  block.shared.resize(launch.program->staticSharedBytes +
                      launch.dynamicSharedBytes);
  fillWithPoison(block.shared.data(), block.shared.size());
  block.sharedWritten.assign(launch.sanitizes ? block.shared.size() : 0, 0);
  block.shadow.clear();
  while (block.warps.size() * kLanes < block.aliveThreads)
    block.warps.emplace_back(launch, block.warps.size());
  for (Warp &warp : block.warps) {
    warp.start(block);
    warps.push_back(&warp);
  }
}

void Scheduler::admit() {
  if (idle.empty())
    idle.emplace_back().blocks.resize(getVolume(launch.cluster));
  running.splice(running.end(), idle, idle.begin());
  Cluster &cluster = running.back();
  cluster.arrived = cluster.phases = 0;
  cluster.lastArrival = cluster.completedAt = 0;
  // Times from the blocks before are all earlier than anything that these do.
  ++launch.clock;
  for (Block &block : cluster.blocks) {
    block.cluster = &cluster;
    block.rank = &block - cluster.blocks.data();
    startBlock(block, order.empty() ? started : order[started]);
  }
  ++started;
}

void Scheduler::retire() {
  std::erase_if(warps, [](const Warp *warp) { return warp->alive == 0; });
  for (auto next = running.begin(); next != running.end();) {
    auto cluster = next++;
    if (std::ranges::any_of(cluster->blocks, &Block::aliveThreads))
      continue;
    Counters &counters = launch.counters;
    for (const Block &block : cluster->blocks) {
      counters.warpInstructions += block.instructions;
      counters.mostInstructionsInBlock =
          std::max(counters.mostInstructionsInBlock, block.instructions);
      uint64_t slots = 0;
      for (const Warp &warp : block.warps) {
        slots += warp.timeline.getIssued();
        counters.longestChain =
            std::max(counters.longestChain, warp.timeline.getNow());
      }
      counters.issueSlots += slots;
      counters.mostSlotsInBlock = std::max(counters.mostSlotsInBlock, slots);
    }
    idle.splice(idle.end(), running, cluster);
  }
}

static bool isReady(const Warp &warp) {
  return std::ranges::any_of(
      warp.paths, [](const Path &path) { return path.state == Path::Ready; });
}

Scheduler::Round Scheduler::runRound() {
  if (launch.seed != 0)
    std::ranges::shuffle(warps, random);
  Round round;
  for (Warp *warp : warps) {
    if (!isReady(*warp))
      continue;
    Warp::Stop stop =
        warp->run(launch.seed == 0 ? 1 << 16 : 1 << (random() % 10 + 2));
    round.ranAny = true;
    round.anySpins |= stop == Warp::Stop::Spinning;
    round.anyBusy |= stop == Warp::Stop::OutOfTime && launch.seed == 0;
  }
  return round;
}

void Scheduler::failStuck(bool spins) const {
  // A wait inside a warp is the likelier cause, and barriers its consequence.
  const Warp *warp = nullptr;
  const Path *path = nullptr;
  for (const Warp *other : warps)
    for (const Path &candidate : other->paths)
      if (!path || candidate.state < path->state) {
        warp = other;
        path = &candidate;
      }
  if (!path)
    throw Error(CUDA_ERROR_UNKNOWN, "the simulator lost a thread");
  uint64_t exited = getVolume(launch.block) - warp->block->aliveThreads;
  std::string message =
      spins
          ? concat("deadlock: it spins on memory that no running thread "
                   "writes, with ",
                   running.size() * getVolume(launch.cluster),
                   " blocks running")
          : concat("deadlock: not all threads that this ",
                   path->state == Path::AtCollective ? "collective" : "barrier",
                   " names reach it; ", exited,
                   " of the block's threads have exited");
  if (path->state == Path::Awaiting)
    message = "deadlock: what it waits for never happens";
  for (const auto &[address, barrier] : warp->block->mbarriers)
    if (barrier.pendingBytes || barrier.pending != barrier.expected)
      message += concat("; the mbarrier at ", hex(address), " lacks ",
                        barrier.pending, " arrivals and ", barrier.pendingBytes,
                        " bytes in phase ", barrier.phase);
  warp->fail(std::countr_zero(path->lanes),
             launch.program->code[path->pc - spins], CUDA_ERROR_LAUNCH_TIMEOUT,
             message);
}

void Scheduler::run() {
  int idleRounds = 0;
  uint64_t timedOutAt = UINT64_MAX;
  while (!running.empty() || started < getVolume(clusters)) {
    if (running.empty())
      admit();
    uint64_t progress = launch.progress;
    Round round = runRound();
    // A `try_wait` may be only a glance, after which its thread goes on.
    if (!round.ranAny &&
        (std::exchange(timedOutAt, progress) == progress ||
         !std::ranges::count_if(warps, [](Warp *x) { return timeOut(*x); })))
      failStuck(/*spins=*/false);
    retire();
    idleRounds = launch.progress != progress ? 0 : idleRounds + round.anySpins;
    if (!round.anySpins || round.anyBusy)
      continue;
    if (started < getVolume(clusters) &&
        running.size() < launch.residentClusters)
      admit();
    else if (idleRounds > kPatience)
      failStuck(/*spins=*/true);
  }
}

void run(Launch &launch) { Scheduler(launch).run(); }

} // namespace ptxsim
