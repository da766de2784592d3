//===- Races.cpp - Finding accesses that nothing orders -------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Two accesses race if one writes, they are not both strong, and no
// synchronization lies between them. That is judged by happens-before and not
// by what the schedule did, so one run finds a race whichever thread came
// first.
//
// A non-coherent load may be served from a cache that no store updates, so no
// synchronization makes it safe beside a write of the same kernel.
//
//===----------------------------------------------------------------------===//

#include "Simulator/Machine/Machine.h"

namespace ptxsim {

std::pair<Cell *, size_t> Shadow::getCells(uint64_t address, unsigned bytes) {
  if (!lastPage || lastNumber != address / kPageBytes) {
    lastNumber = address / kPageBytes;
    lastPage = &pages[lastNumber];
  }
  Page &page = *lastPage;
  if (bytes < page.cellBytes) {
    std::vector<Cell> finer(kPageBytes / bytes);
    for (size_t i = 0; i < finer.size(); ++i)
      finer[i] = page.cells[i * bytes / page.cellBytes];
    page = {bytes, std::move(finer)};
  }
  int shift = std::countr_zero(page.cellBytes);
  return {&page.cells[address % kPageBytes >> shift], bytes >> shift};
}

void Shadow::clear() {
  pages.clear();
  lastPage = nullptr;
}

static bool happensBefore(const Stamp &earlier, const Warp &warp,
                          unsigned lane) {
  const Block &block = *warp.block;
  if (earlier.isAsynchronous)
    return earlier.block != block.number ||
           earlier.time <= warp.asyncClock.ended[earlier.thread];
  unsigned earlierWarp = earlier.thread / kLanes;
  if (earlier.block == block.number) {
    if (earlier.time < block.syncedAt ||
        earlier.time < warp.warpSyncedAt[earlierWarp])
      return true;
    unsigned earlierLane = earlier.thread % kLanes;
    if (earlierWarp == warp.number &&
        (earlierLane == lane ||
         earlier.time < warp.laneSyncedAt[lane][earlierLane]))
      return true;
  }
  const Cluster &cluster = *block.cluster;
  for (const Block &other : cluster.blocks)
    if (other.number == earlier.block &&
        earlier.time <
            other.warps[earlierWarp].arrivedAt[warp.clusterWaits % 2 == 0] &&
        warp.clusterWaits > 0)
      return true;
  // A fence after the access, and then a strong read here, count as a handover.
  // Which location was read is not followed, so this errs towards silence.
  auto released = warp.launch->releasedAt.find(earlier.block);
  return released != warp.launch->releasedAt.end() &&
         earlier.time < released->second && earlier.time < block.acquiredAt;
}

void noteRelease(Warp &warp) {
  warp.launch->releasedAt[warp.block->number] = ++warp.launch->clock;
}

void checkRaces(Warp &warp, unsigned lane, const Instruction &instruction,
                const Location &location, unsigned bytes, Access access,
                std::optional<Agent> agent) {
  Stamp now = {agent ? agent->operation : warp.launch->clock,
               warp.block->number,
               agent ? agent->number : warp.number * kLanes + lane,
               instruction.isStrong,
               agent.has_value(),
               static_cast<uint32_t>(instruction.line)};
  auto check = [&](const Stamp &earlier, const char *what) {
    if (earlier.time == 0 || (earlier.isStrong && now.isStrong) ||
        happensBefore(earlier, warp, lane))
      return;
    const char *does = access == Access::Read ? "reads " : "writes ";
    if (earlier.isAsynchronous)
      warp.fail(
          lane, instruction, CUDA_ERROR_LAUNCH_FAILED,
          concat("race with a ",
                 earlier.thread < Agent::kFirstStorer ? "product" : "copy",
                 " in flight: ", does, location.describe(), ", which PTX line ",
                 earlier.line, " ", what, " with no wait since"));
    bool sameWarp =
        earlier.block == now.block && earlier.thread / kLanes == warp.number;
    warp.fail(lane, instruction, CUDA_ERROR_LAUNCH_FAILED,
              concat("race between ",
                     sameWarp                     ? "lanes"
                     : earlier.block == now.block ? "warps"
                                                  : "blocks",
                     ": ", does, location.describe(), ", which thread ",
                     earlier.thread, " of block ", earlier.block, " ", what,
                     " at PTX line ", earlier.line,
                     " with no synchronization since"));
  };
  auto [cells, count] = location.shadow->getCells(location.address, bytes);
  for (Cell &cell : std::span(cells, count)) {
    if (instruction.isNonCoherent && location.space == Space::Global)
      cell.nonCoherentLine = now.line;
    if (cell.nonCoherentLine && (access != Access::Read || cell.write.time))
      warp.fail(lane, instruction, CUDA_ERROR_LAUNCH_FAILED,
                concat("non-coherent load: PTX line ", cell.nonCoherentLine,
                       " reads ", location.describe(),
                       ", which the same kernel writes at PTX line ",
                       access == Access::Read ? cell.write.line : now.line));
    if (access != Access::Rewrite)
      check(cell.write, "wrote");
    if (const Stamp &write = cell.write;
        agent && write.time && !write.isAsynchronous &&
        write.time >= warp.asyncClock.fenced[write.thread / kLanes])
      warp.fail(lane, instruction, CUDA_ERROR_LAUNCH_FAILED,
                concat("missing proxy fence: thread ", write.thread, " wrote ",
                       location.describe(), " at PTX line ", write.line,
                       " with no fence.proxy.async since"));
    if (access == Access::Read) {
      Stamp &latest = cell.reads[0];
      // Keep the read that a later barrier is least likely to cover.
      auto distance = [&](const Stamp &read) {
        if (read.time == 0 || happensBefore(read, warp, lane))
          return 0;
        if (read.isAsynchronous)
          return agent && read.thread == agent->number ? 0 : 2;
        return read.block != now.block               ? 3
               : read.thread / kLanes != warp.number ? 2
                                                     : 1;
      };
      if (distance(latest) > distance(cell.reads[1]))
        cell.reads[1] = latest;
      latest = now;
      continue;
    }
    for (const Stamp &read : cell.reads)
      check(read, "read");
    cell = {now};
  }
}

} // namespace ptxsim
