//===- Transfer.cpp - Loads, stores and async copies ----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Instructions/Instructions.h"

namespace ptxsim {

template <typename T>
static void runLoad(Warp &warp, const Instruction &instruction, Mask active) {
  warp.requireDefined(instruction, instruction.sources[0], active,
                      "an address");
  WarpAccess access(warp, instruction, instruction.space,
                    instruction.resultCount * sizeof(T));
  // A compiler may load a whole vector for the sake of some of its elements.
  std::array<Mask, 16 / sizeof(T)> poisoned{};
  uint64_t digest = 0;
  forEachLane(active, [&](unsigned lane) {
    uint64_t address =
        warp.rows[instruction.sources[0]][lane] + instruction.offsets[0];
    T elements[16 / sizeof(T)];
    Location location = access.locate(lane, address);
    bool isDefined = access.read(lane, location, elements);
    for (unsigned i = 0; i < instruction.resultCount; ++i) {
      if (!isDefined &&
          std::memchr(location.written + i * sizeof(T), 0, sizeof(T)))
        poisoned[i] |= Mask(1) << lane;
      warp.rows[instruction.results[i]][lane] =
          elements[i]; // NOLINT(bugprone-signed-char-misuse)
      digest = digest * 1000003 + address + elements[i];
    }
  });
  for (unsigned i = 0; i < instruction.resultCount; ++i)
    warp.setPoison(instruction.results[i], active, poisoned[i]);
  if (instruction.flow == Flow::Poll)
    warp.notePoll(instruction, digest);
}

/// An undefined value may pass through shared and local memory, which it leaves
/// unwritten, but must not reach global memory.
template <typename T>
static void runStore(Warp &warp, const Instruction &instruction, Mask active) {
  warp.requireDefined(instruction, instruction.sources[0], active,
                      "an address");
  if (instruction.releases)
    noteRelease(warp);
  unsigned count = instruction.sourceCount - 1;
  Mask poisoned = 0;
  for (unsigned i = 1; i <= count; ++i)
    poisoned |= warp.poison[instruction.sources[i]];
  WarpAccess access(warp, instruction, instruction.space, count * sizeof(T));
  forEachLane(active, [&](unsigned lane) {
    Location location = access.locate(
        lane, warp.rows[instruction.sources[0]][lane] + instruction.offsets[0]);
    T elements[16 / sizeof(T)];
    for (unsigned i = 0; i < count; ++i) {
      elements[i] = static_cast<T>(warp.rows[instruction.sources[i + 1]][lane]);
      if (poisoned && location.space == Space::Global)
        warp.requireDefined(instruction, instruction.sources[i + 1], 1U << lane,
                            "a result");
    }
    access.write(lane, location, elements, !(poisoned >> lane & 1));
  });
}

template <typename T>
static Handler choose(bool loads) {
  return loads ? runLoad<T> : runStore<T>;
}

static Handler decodeLoadOrStore(Opcode &opcode, Instruction &instruction) {
  bool loads = !opcode.is("st");
  instruction.isNonCoherent = opcode.take("nc") || opcode.is("ldu");
  opcode.takeOneOf({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  opcode.takeOneOf({"v2", "v4"});
  instruction.tracksPoison = true;
  if (loads && instruction.isStrong && instruction.space != Space::Local)
    instruction.flow = Flow::Poll;
  int count = loads ? instruction.resultCount : instruction.sourceCount - 1;
  if (count < 1 || count * instruction.type.getBytes() > 16)
    return nullptr;
  bool isSigned = instruction.type.kind == Type::Signed;
  switch (instruction.type.getBytes()) {
  case 1:
    return isSigned ? choose<int8_t>(loads) : choose<uint8_t>(loads);
  case 2:
    return isSigned ? choose<int16_t>(loads) : choose<uint16_t>(loads);
  case 4:
    return isSigned ? choose<int32_t>(loads) : choose<uint32_t>(loads);
  case 8:
    return choose<uint64_t>(loads);
  default:
    return nullptr;
  }
}

static uint32_t getCopyBytes(const Warp &warp, const Instruction &instruction) {
  return warp.rows[instruction.sources[2]][0];
}

/// Until its wait, the destination holds poison and counts as unwritten.
static void runAsyncCopy(Warp &warp, const Instruction &instruction,
                         Mask active) {
  for (unsigned i = 0; i < instruction.sourceCount; ++i)
    warp.requireDefined(instruction, instruction.sources[i], active,
                        "an address");
  uint32_t bytes = getCopyBytes(warp, instruction);
  if (bytes != 4 && bytes != 8 && bytes != 16)
    runUnknown(warp, instruction, active);
  WarpAccess from(warp, instruction, Space::Global, bytes);
  WarpAccess to(warp, instruction, Space::Shared, bytes);
  std::array<uint8_t, 16> poison;
  fillWithPoison(poison.data(), poison.size());
  forEachLane(active, [&](unsigned lane) {
    auto source = [&](int i) {
      return warp.rows[instruction.sources[i]][lane];
    };
    PendingCopy copy = {&instruction, lane, source(0) + instruction.offsets[0],
                        warp.committedGroups[lane]};
    uint64_t address = source(1) + instruction.offsets[1];
    uint32_t real = instruction.sourceCount > 3
                        ? std::min<uint32_t>(source(3), bytes)
                        : bytes;
    if (real == bytes)
      copy.isPoisoned =
          !from.read(lane, from.locate(lane, address), copy.data.data());
    for (uint32_t i = 0; real < bytes && i < real; ++i) {
      uint64_t counted = warp.launch->counters.globalBytes;
      {
        WarpAccess byte(warp, instruction, Space::Global, 1);
        copy.isPoisoned |=
            !byte.read(lane, byte.locate(lane, address + i), &copy.data[i]);
      }
      warp.launch->counters.globalBytes = counted + (i == 0 ? 32 : 0);
    }
    to.write(lane, to.locate(lane, copy.destination), poison.data(),
             /*isDefined=*/false);
    warp.pendingCopies.push_back(copy);
  });
}

static void runCommit(Warp &warp, const Instruction &, Mask active) {
  forEachLane(active, [&](unsigned lane) { ++warp.committedGroups[lane]; });
}

/// `wait_group n` completes all but the newest n groups, and `wait_all`
/// everything.
static void runWait(Warp &warp, const Instruction &instruction, Mask active) {
  if (instruction.sourceCount == 0)
    runCommit(warp, instruction, active);
  uint64_t spared =
      instruction.sourceCount ? warp.rows[instruction.sources[0]][0] : 0;
  if (spared == 0)
    warp.timeline.waitForCopies();
  // The copies were counted when they were issued.
  Counters counted = warp.launch->counters;
  std::erase_if(warp.pendingCopies, [&](const PendingCopy &copy) {
    if (!(active >> copy.lane & 1) ||
        copy.group + spared >= warp.committedGroups[copy.lane])
      return false;
    WarpAccess to(warp, *copy.instruction, Space::Shared,
                  getCopyBytes(warp, *copy.instruction));
    to.write(copy.lane, to.locate(copy.lane, copy.destination),
             copy.data.data(), !copy.isPoisoned);
    return true;
  });
  warp.launch->counters = counted;
}

/// A prefetch moves nothing here, but it must name an aligned part of a tensor.
static void runBulkPrefetch(Warp &warp, const Instruction &instruction,
                            Mask active) {
  Counters counted = warp.launch->counters;
  forEachLane(active, [&](unsigned lane) {
    uint64_t first =
        warp.rows[instruction.sources[0]][lane] + instruction.offsets[0];
    auto bytes = static_cast<uint32_t>(warp.rows[instruction.sources[1]][lane]);
    WarpAccess access(warp, instruction, Space::Global, 16);
    access.locate(lane, first);
    access.locate(lane, first + bytes - 16);
  });
  warp.launch->counters = counted;
}

Handler decodeTransfer(Opcode &opcode, Instruction &instruction) {
  if (opcode.is("ld") || opcode.is("ldu") || opcode.is("st"))
    return decodeLoadOrStore(opcode, instruction);
  if (opcode.is("prefetch") && opcode.takeOneOf({"L1", "L2", "tensormap"}))
    return [](Warp &, const Instruction &, Mask) {};
  if (!opcode.is("cp") || !opcode.take("async"))
    return nullptr;
  if (opcode.take("bulk"))
    return opcode.take("prefetch") && opcode.take("L2") ? runBulkPrefetch
                                                        : nullptr;
  if (opcode.take("commit_group"))
    return runCommit;
  if (opcode.takeOneOf({"wait_group", "wait_all"}))
    return runWait;
  instruction.copiesAsync = true;
  return opcode.takeOneOf({"ca", "cg"}) && instruction.sourceCount >= 3
             ? runAsyncCopy
             : nullptr;
}

} // namespace ptxsim
