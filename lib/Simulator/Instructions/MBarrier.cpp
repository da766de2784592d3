//===- MBarrier.cpp - Barriers in shared memory ---------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A phase ends when it lacks no arrival and no byte. A wait for it blocks its
// lanes, so it is counted once however long it takes. One lane's arrival, or
// its wait, counts for its whole warp.
//
//===----------------------------------------------------------------------===//

#include "Simulator/Instructions/Instructions.h"

namespace ptxsim {

static Location locate(Warp &warp, unsigned lane,
                       const Instruction &instruction, uint64_t address,
                       Access access) {
  Counters counted = warp.launch->counters;
  Location location =
      WarpAccess(warp, instruction, Space::Shared, 8).locate(lane, address);
  warp.launch->counters = counted;
  if (location.shadow != &warp.block->shadow)
    warp.fail(lane, instruction, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "the simulator does not know mbarriers of other blocks");
  if (warp.launch->sanitizes)
    checkRaces(warp, lane, instruction, location, 8, access);
  return location;
}

MBarrier &findMBarrier(Warp &warp, unsigned lane,
                       const Instruction &instruction, uint64_t address) {
  Location location = locate(warp, lane, instruction, address, Access::Read);
  auto found = warp.block->mbarriers.find(location.address);
  if (found == warp.block->mbarriers.end())
    warp.fail(lane, instruction, CUDA_ERROR_LAUNCH_FAILED,
              concat("no mbarrier was initialized at ", location.describe()));
  return found->second;
}

void advancePhase(Warp &warp, MBarrier &barrier) {
  ++warp.launch->progress;
  if (barrier.pending != 0 || barrier.pendingBytes != 0)
    return;
  ++barrier.phase;
  barrier.pending = barrier.expected;
  barrier.complete = barrier.open;
  wake(*warp.block);
}

static uint64_t getAddress(Warp &warp, const Instruction &instruction,
                           unsigned lane) {
  for (unsigned i = 0; i < instruction.sourceCount; ++i)
    warp.requireDefined(instruction, instruction.sources[i], 1U << lane,
                        "an mbarrier's operand");
  return warp.rows[instruction.sources[0]][lane] + instruction.offsets[0];
}

/// The second operand, which has 20 bits.
static int64_t getCount(Warp &warp, const Instruction &instruction,
                        unsigned lane) {
  auto count = static_cast<uint32_t>(warp.rows[instruction.sources[1]][lane]);
  if (count >= 1 << 20)
    warp.fail(lane, instruction, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              concat("an mbarrier cannot count to ", count));
  return count;
}

/// `init`, or without a count `inval`.
static void runInitialize(Warp &warp, const Instruction &instruction,
                          Mask lanes) {
  Block &block = *warp.block;
  forEachLane(lanes, [&](unsigned lane) {
    uint64_t address =
        locate(warp, lane, instruction, getAddress(warp, instruction, lane),
               Access::Write)
            .address;
    block.mbarriers.erase(address);
    if (instruction.sourceCount == 1)
      return;
    int64_t count = getCount(warp, instruction, lane);
    unsigned agent =
        block.initializedMBarriers++ % (Agent::kCount - Agent::kFirstMBarrier);
    block.mbarriers[address] = {.expected = count,
                                .pending = count,
                                .agent = Agent::kFirstMBarrier + agent};
  });
}

enum ArrivalKind : uint8_t { kArrives = 1, kExpects = 2 };

static void runArrive(Warp &warp, const Instruction &instruction, Mask lanes) {
  forEachLane(lanes, [&](unsigned lane) {
    MBarrier &barrier = findMBarrier(warp, lane, instruction,
                                     getAddress(warp, instruction, lane));
    int64_t count =
        instruction.sourceCount > 1 ? getCount(warp, instruction, lane) : 1;
    if (instruction.variant & kExpects)
      barrier.pendingBytes += std::exchange(count, 1);
    if (instruction.variant & kArrives) {
      barrier.pending -= count;
      if (barrier.pending < 0)
        warp.fail(lane, instruction, CUDA_ERROR_LAUNCH_FAILED,
                  concat("more than the ", barrier.expected,
                         " arrivals that a phase of the mbarrier expects; it "
                         "lacks ",
                         barrier.pendingBytes, " bytes"));
      warp.rows[instruction.results[0]][lane] = barrier.phase;
      MBarrier::Handover &open = barrier.open;
      open.cycle = std::max(open.cycle, warp.timeline.getNow());
      if (!instruction.isStrong || instruction.releases) {
        AsyncClock::raise(open.warpSyncedAt, warp.warpSyncedAt);
        open.warpSyncedAt[warp.number] = ++warp.launch->clock;
        open.clock.learn(warp.asyncClock);
      }
    }
    advancePhase(warp, barrier);
  });
}

/// A phase is named by its parity, or by what an arrival in it gave.
static void awaitPhase(Warp &warp, const Instruction &instruction, Mask lanes) {
  Mask passing = 0;
  forEachLane(lanes, [&](unsigned lane) {
    const MBarrier &barrier = findMBarrier(warp, lane, instruction,
                                           getAddress(warp, instruction, lane));
    if (((barrier.phase ^ warp.rows[instruction.sources[1]][lane]) & 1) == 0)
      return;
    passing |= 1U << lane;
    AsyncClock::raise(warp.warpSyncedAt, barrier.complete.warpSyncedAt);
    warp.asyncClock.learn(barrier.complete.clock);
    warp.timeline.waitUntil(barrier.complete.cycle + kBarrierCycles);
  });
  writeLanes(warp.rows[instruction.results[0]], lanes,
             [&](unsigned lane) { return passing >> lane & 1; });
  if (instruction.flow == Flow::Await)
    warp.isBlocked = passing != lanes;
  else if (passing != lanes)
    warp.notePoll(instruction, passing);
}

bool timeOut(Warp &warp) {
  bool isAny = false;
  for (Path &path : warp.paths)
    if (path.state == Path::Awaiting &&
        warp.launch->program->code[path.pc].run == awaitPhase) {
      path = {path.pc + 1, path.lanes};
      isAny = true;
    }
  return isAny;
}

Handler decodeMBarrier(Opcode &opcode, Instruction &instruction) {
  if (!opcode.is("mbarrier") || instruction.sourceCount == 0)
    return nullptr;
  if (std::optional<uint8_t> kind = opcode.takeOneOf({"inval", "init"}))
    return instruction.sourceCount == 1 + *kind ? runInitialize : nullptr;
  if (std::optional<uint8_t> kind =
          opcode.takeOneOf({"try_wait", "test_wait"})) {
    opcode.take("parity");
    instruction.flow = kind == 0 ? Flow::Await : Flow::Poll;
    return instruction.sourceCount >= 2 ? awaitPhase : nullptr;
  }
  instruction.variant = (opcode.take("arrive") ? kArrives : 0) |
                        (opcode.take("expect_tx") ? kExpects : 0);
  return instruction.variant ? runArrive : nullptr;
}

} // namespace ptxsim
