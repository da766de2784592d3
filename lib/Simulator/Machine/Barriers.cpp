//===- Barriers.cpp - Barriers of warps, blocks and clusters --------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A chip counts a thread that has exited as having arrived. The sanitizer does
// not, because such a thread has nearly always skipped the barrier by mistake.
//
//===----------------------------------------------------------------------===//

#include "Simulator/Machine/Machine.h"

namespace ptxsim {

/// Each of `members` learns what any of them knew, and that they all met `now`.
template <typename GetClock>
static void meet(Mask members, Time now, GetClock getClock) {
  std::array<Time, 32> merged{};
  forEachLane(members, [&](unsigned member) {
    for (unsigned i = 0; i < merged.size(); ++i)
      merged[i] =
          members >> i & 1 ? now : std::max(merged[i], getClock(member)[i]);
  });
  forEachLane(members, [&](unsigned member) { getClock(member) = merged; });
}

void synchronizeLanes(Warp &warp, Mask lanes) {
  if (!warp.launch->sanitizes)
    return;
  Time now = ++warp.launch->clock;
  if (lanes == warp.existing)
    warp.warpSyncedAt[warp.number] = now;
  else
    meet(lanes, now,
         [&](unsigned lane) -> auto & { return warp.laneSyncedAt[lane]; });
}

static uint64_t getSource(const Warp &warp, const Instruction &instruction,
                          unsigned source, Mask lanes) {
  return static_cast<uint32_t>(
      warp.rows[instruction.sources[source]][std::countr_zero(lanes)]);
}

static void release(Block &block, unsigned id) {
  Barrier barrier = std::exchange(block.barriers[id], {});
  Launch &launch = *block.warps.front().launch;
  Time now = ++launch.clock;
  if (barrier.arrived >=
      (barrier.hasCount ? getVolume(launch.block) : block.aliveThreads))
    block.syncedAt = now;
  else
    meet(barrier.warps, now, [&](unsigned warp) -> auto & {
      return block.warps[warp].warpSyncedAt;
    });
  if (launch.program->isAsynchronous && launch.sanitizes) {
    AsyncClock all;
    forEachLane(barrier.warps, [&](unsigned warp) {
      all.learn(block.warps[warp].asyncClock);
    });
    forEachLane(barrier.warps,
                [&](unsigned warp) { block.warps[warp].asyncClock = all; });
  }
  for (Warp &warp : block.warps)
    for (Path &path : warp.paths) {
      const Instruction &instruction = launch.program->code[path.pc];
      if (path.state != Path::AtBarrier ||
          getSource(warp, instruction, 0, path.lanes) != id)
        continue;
      uint64_t result = instruction.variant == kCount ? barrier.votes
                        : instruction.variant == kAll
                            ? barrier.votes == barrier.arrived
                            : barrier.votes != 0;
      forEachLane(path.lanes, [&](unsigned lane) {
        warp.rows[instruction.results[0]][lane] = result;
      });
      warp.setPoison(instruction.results[0], path.lanes, 0);
      warp.timeline.waitUntil(barrier.lastArrival + kBarrierCycles);
      path = {path.pc + 1, path.lanes};
    }
}

void arriveAtBarrier(Warp &warp, const Instruction &instruction, Mask lanes) {
  Block &block = *warp.block;
  uint64_t id = getSource(warp, instruction, 0, lanes);
  bool reduces = instruction.variant >= kCount;
  bool hasCount = instruction.sourceCount > (reduces ? 2 : 1);
  uint64_t threads = getVolume(warp.launch->block);
  uint64_t wanted = hasCount ? getSource(warp, instruction, 1, lanes) : threads;
  unsigned lane = std::countr_zero(lanes);
  if (id >= block.barriers.size() || (hasCount && wanted % kLanes != 0))
    warp.fail(lane, instruction, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              concat("there is no barrier ", id, " for ", wanted, " threads"));
  // Only the `barrier` spelling without `.aligned` lets a warp's lanes use
  // several.
  bool isAligned = instruction.opcode->starts_with("bar.") ||
                   instruction.opcode->find("aligned") != std::string::npos;
  for (const Path &path : warp.paths)
    if (const Instruction &other = warp.launch->program->code[path.pc];
        isAligned && path.state == Path::AtBarrier && &other != &instruction)
      warp.fail(
          lane, instruction, CUDA_ERROR_LAUNCH_FAILED,
          concat("divergent barrier: other lanes of the warp wait at PTX line ",
                 other.line));

  Barrier &barrier = block.barriers[id];
  // With a count, it does not matter which other threads have exited.
  barrier.hasCount = wanted < threads;
  barrier.arrived += std::popcount(lanes);
  barrier.lastArrival = std::max(barrier.lastArrival, warp.timeline.getNow());
  barrier.warps |= Mask(1) << warp.number;
  if (reduces)
    barrier.votes += std::popcount(
        warp.getTruth(instruction, instruction.sourceCount - 1) & lanes);
  if (barrier.arrived >=
      std::min(wanted, warp.launch->sanitizes || barrier.hasCount
                           ? threads
                           : block.aliveThreads))
    release(block, id);
}

static void completePhaseIfDue(Cluster &cluster) {
  Launch &launch = *cluster.blocks.front().warps.front().launch;
  uint64_t wanted = 0;
  for (const Block &block : cluster.blocks)
    wanted += launch.sanitizes ? getVolume(launch.block) : block.aliveThreads;
  if (cluster.arrived == 0 || cluster.arrived < wanted)
    return;
  cluster.arrived = 0;
  ++cluster.phases;
  cluster.completedAt = cluster.lastArrival + kClusterBarrierCycles;
  for (Block &block : cluster.blocks)
    for (Warp &warp : block.warps) {
      warp.arrivedLanes = 0;
      for (Path &path : warp.paths)
        if (path.state == Path::AtClusterWait) {
          path = {path.pc + 1, path.lanes};
          warp.clusterWaits = cluster.phases;
          warp.timeline.waitUntil(cluster.completedAt);
        }
    }
}

void arriveAtCluster(Warp &warp, const Instruction &instruction, Mask lanes) {
  if (Mask twice = warp.arrivedLanes & lanes)
    warp.fail(std::countr_zero(twice), instruction, CUDA_ERROR_LAUNCH_FAILED,
              "arrives twice at the cluster's barrier without a wait");
  Cluster &cluster = *warp.block->cluster;
  warp.arrivedLanes |= lanes;
  // A relaxed arrival publishes nothing new.
  warp.arrivedAt[cluster.phases % 2] =
      instruction.isStrong && !instruction.releases
          ? warp.arrivedAt[1 - cluster.phases % 2]
          : ++warp.launch->clock;
  cluster.lastArrival = std::max(cluster.lastArrival, warp.timeline.getNow());
  cluster.arrived += std::popcount(lanes);
  completePhaseIfDue(cluster);
}

void waitForCluster(Warp &warp, const Instruction &, Mask lanes) {
  // Lanes that count as arrived belong to a phase that is still open.
  if (warp.arrivedLanes & lanes || warp.block->cluster->phases == 0)
    return;
  warp.clusterWaits = warp.block->cluster->phases;
  warp.timeline.waitUntil(warp.block->cluster->completedAt);
  for (Path &path : warp.paths)
    if (path.state == Path::AtClusterWait && (path.lanes & lanes))
      path = {path.pc + 1, path.lanes};
}

void noteExit(Warp &warp, Mask lanes) {
  Block &block = *warp.block;
  warp.alive &= ~lanes;
  block.aliveThreads -= std::popcount(lanes);
  ++warp.launch->progress;
  if (warp.launch->sanitizes)
    return;
  for (Path &path : warp.paths)
    if (path.state == Path::AtCollective)
      path.state = Path::Ready;
  for (unsigned id = 0; id < block.barriers.size(); ++id)
    if (block.barriers[id].arrived > 0 && !block.barriers[id].hasCount &&
        block.barriers[id].arrived >= block.aliveThreads)
      release(block, id);
  block.cluster->arrived -= std::popcount(warp.arrivedLanes & lanes);
  completePhaseIfDue(*block.cluster);
}

} // namespace ptxsim
