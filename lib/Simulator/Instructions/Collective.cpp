//===- Collective.cpp - Shuffles, votes and barriers ----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A collective's handler gets the lanes of one mask, which are all present.
//
//===----------------------------------------------------------------------===//

#include "Simulator/Instructions/Instructions.h"

namespace ptxsim {

enum ShuffleKind : uint8_t { kUp, kDown, kButterfly, kIndex };

static void runShuffle(Warp &warp, const Instruction &instruction, Mask lanes) {
  Row values = warp.rows[instruction.sources[0]];
  Mask undefined = warp.poison[instruction.sources[0]] | ~lanes;
  Mask poisoned = warp.poison[instruction.sources[1]];
  forEachLane(lanes, [&](unsigned unsignedLane) {
    auto lane = static_cast<int>(unsignedLane);
    auto b = static_cast<int>(warp.rows[instruction.sources[1]][lane] & 31);
    auto c = static_cast<int>(warp.rows[instruction.sources[2]][lane] & 0x1f1f);
    int segment = c >> 8;
    int limit = (lane & segment) | (c & 31 & ~segment);
    int from = instruction.variant == kUp     ? lane - b
               : instruction.variant == kDown ? lane + b
               : instruction.variant == kButterfly
                   ? lane ^ b
                   : (lane & segment) | (b & ~segment);
    bool isInRange = instruction.variant == kUp ? from >= limit : from <= limit;
    from = isInRange ? from : lane;
    warp.rows[instruction.results[0]][lane] = values[from];
    warp.rows[instruction.results[1]][lane] = isInRange;
    poisoned |= (undefined >> from & 1) << lane;
    if (!(lanes >> from & 1) && warp.launch->sanitizes)
      warp.notePoison(concat("PTX line ", instruction.line, " read lane ", from,
                             ", which took no part"));
  });
  warp.setPoison(instruction.results[0], lanes,
                 warp.launch->sanitizes ? poisoned : 0);
  warp.setPoison(instruction.results[1], lanes, 0);
}

static void broadcast(Warp &warp, Register result, Mask lanes, uint64_t value) {
  writeLanes(warp.rows[result], lanes, [&](unsigned) { return value; });
}

static void runVote(Warp &warp, const Instruction &instruction, Mask lanes) {
  Mask votes = warp.getTruth(instruction, 0) & lanes;
  uint64_t results[] = {votes == lanes, votes != 0,
                        votes == 0 || votes == lanes, votes};
  broadcast(warp, instruction.results[0], lanes, results[instruction.variant]);
}

static void runMatch(Warp &warp, const Instruction &instruction, Mask lanes) {
  Row values = warp.rows[instruction.sources[0]];
  forEachLane(lanes, [&](unsigned lane) {
    Mask same = 0;
    forEachLane(lanes, [&](unsigned other) {
      same |= Mask(extend(values[other] ^ values[lane], instruction.type) == 0)
              << other;
    });
    warp.rows[instruction.results[0]][lane] =
        instruction.variant == 0 || same == lanes ? same : 0;
    warp.rows[instruction.results[1]][lane] = same == lanes;
  });
}

static void runReduce(Warp &warp, const Instruction &instruction, Mask lanes) {
  auto source = [&](unsigned lane) {
    return static_cast<int64_t>(
        extend(warp.rows[instruction.sources[0]][lane], instruction.type));
  };
  int64_t total = source(std::countr_zero(lanes));
  forEachLane(lanes & (lanes - 1), [&](unsigned lane) {
    int64_t x = source(lane);
    int64_t results[] = {total + x, std::min(total, x), std::max(total, x),
                         total & x, total | x,          total ^ x};
    total = results[instruction.variant];
  });
  broadcast(warp, instruction.results[0], lanes, total);
}

static Handler decodeBarrier(Opcode &opcode, Instruction &instruction) {
  opcode.take("aligned");
  if (opcode.take("warp")) {
    instruction.flow = Flow::SyncWarp;
    opcode.take("sync");
    return [](Warp &warp, const Instruction &, Mask lanes) {
      synchronizeLanes(warp, lanes);
    };
  }
  if (opcode.take("cluster")) {
    if (opcode.take("arrive"))
      return arriveAtCluster;
    instruction.flow = Flow::ClusterWait;
    return opcode.take("wait") ? waitForCluster : nullptr;
  }
  std::optional<uint8_t> kind =
      opcode.takeOneOf({"sync", "arrive", "popc", "and", "or"});
  opcode.take("red");
  instruction.variant = kind.value_or(0);
  instruction.flow = kind == kArrive ? Flow::Next : Flow::Barrier;
  return kind && instruction.sourceCount > 0 ? arriveAtBarrier : nullptr;
}

Handler decodeCollective(Opcode &opcode, Instruction &instruction) {
  if (opcode.is("bar") || opcode.is("barrier"))
    return decodeBarrier(opcode, instruction);
  if (opcode.is("activemask"))
    return [](Warp &warp, const Instruction &self, Mask lanes) {
      broadcast(warp, self.results[0], lanes, lanes);
    };
  if (opcode.is("trap"))
    return [](Warp &warp, const Instruction &self, Mask lanes) {
      warp.fail(std::countr_zero(lanes), self, CUDA_ERROR_LAUNCH_FAILED,
                "the kernel trapped");
    };
  // Launches never overlap here, so there is nothing for these to wait for.
  if (opcode.is("nanosleep") ||
      (opcode.is("griddepcontrol") &&
       opcode.takeOneOf({"wait", "launch_dependents"})))
    return [](Warp &, const Instruction &, Mask) {};

  if (opcode.is("elect") && opcode.take("sync")) {
    instruction.flow = Flow::Collective;
    return [](Warp &warp, const Instruction &self, Mask lanes) {
      unsigned first = std::countr_zero(lanes);
      broadcast(warp, self.results[0], lanes, first);
      writeLanes(warp.rows[self.results[1]], lanes,
                 [&](unsigned lane) { return lane == first; });
    };
  }
  if (!opcode.take("sync") || instruction.sourceCount < 2)
    return nullptr;
  instruction.flow = Flow::Collective;
  auto among = [&](std::initializer_list<std::string_view> kinds,
                   Handler handler) {
    std::optional<uint8_t> kind = opcode.takeOneOf(kinds);
    instruction.variant = kind.value_or(0);
    return kind ? handler : nullptr;
  };
  instruction.tracksPoison = opcode.is("shfl");
  if (opcode.is("shfl"))
    return among({"up", "down", "bfly", "idx"}, runShuffle);
  if (opcode.is("vote"))
    return among({"all", "any", "uni", "ballot"}, runVote);
  if (opcode.is("match"))
    return among({"any", "all"}, runMatch);
  if (opcode.is("redux") && !instruction.type.isFloat())
    return among({"add", "min", "max", "and", "or", "xor"}, runReduce);
  return nullptr;
}

} // namespace ptxsim
