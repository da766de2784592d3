//===- Estimate.h - An estimate of a launch's time ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_SIMULATOR_MACHINE_ESTIMATE_H
#define PLUCK_LIB_SIMULATOR_MACHINE_ESTIMATE_H

#include "Simulator/PTX/Program.h"

#include <algorithm>
#include <bitset>
#include <unordered_map>

namespace ptxsim {

using Cycle = uint64_t;

/// Latencies on an H100, as lomolisso/h100-microbench measured them. L2 and the
/// cluster's barrier have a range there, whose middle stands here.
inline constexpr Cycle kSharedCycles = 23, kRemoteSharedCycles = 202,
                       kL2Cycles = 349, kHBMCycles = 613, kBarrierCycles = 24,
                       kClusterBarrierCycles = 520;

/// The card that times are estimated for.
struct Card {
  const char *option;
  double multiprocessors, gigahertz, terabytesPerSecond;
};

/// Null if there is none of that name.
const Card *findCard(std::string_view option);

/// Sets the instruction's weight and latency from its opcode.
void assignCosts(Instruction &instruction);

/// When a warp's instructions would run if it had a multiprocessor to itself.
/// Between two branches each waits only for its sources, since ptxas reorders
/// them. A branch waits until all before it have started.
class Timeline {
public:
  void reset(Register registers) {
    readyAt.assign(registers, 0);
    earliest = now = startedAt = copiesArriveAt = issued = 0;
  }

  void issue(const Instruction &instruction) {
    startedAt = std::max(earliest, readyAt[instruction.guard]);
    for (unsigned i = 0; i < instruction.sourceCount; ++i)
      startedAt = std::max(startedAt, readyAt[instruction.sources[i]]);
    finishAfter(instruction, instruction.latency);
    issued += instruction.weight;
    // A move only renames a value, and does not wait for it.
    if (instruction.weight)
      now = std::max(now + instruction.weight, startedAt);
    if (instruction.flow == Flow::Branch)
      earliest = now;
  }
  /// The results of the instruction that was last issued take this long.
  void finishAfter(const Instruction &instruction, Cycle latency) {
    for (unsigned i = 0; i < instruction.resultCount; ++i)
      if (Register result = instruction.results[i]; result != kNoRegister)
        readyAt[result] = std::max(readyAt[result], startedAt + latency);
    if (instruction.copiesAsync)
      copiesArriveAt = std::max(copiesArriveAt, startedAt + latency);
  }
  void waitUntil(Cycle cycle) { earliest = now = std::max(now, cycle); }
  void waitForCopies() { waitUntil(copiesArriveAt); }

  Cycle getCopiesArriveAt() const { return copiesArriveAt; }
  Cycle getNow() const { return now; }
  /// The sum of the instructions' weights.
  uint64_t getIssued() const { return issued; }

private:
  std::vector<Cycle> readyAt;
  Cycle earliest = 0, now = 0, startedAt = 0, copiesArriveAt = 0;
  uint64_t issued = 0;
};

/// A set of the 32-byte sectors of global memory.
class SectorSet {
public:
  /// Gives whether it is new.
  bool insert(uint64_t sector);

private:
  static constexpr size_t kPageSectors = 4096;
  std::unordered_map<uint64_t, std::bitset<kPageSectors>> pages;
  uint64_t lastNumber = 0;
  std::bitset<kPageSectors> *lastPage = nullptr;
};

struct Counters;

/// All in microseconds.
struct Estimate {
  /// `resident` is the blocks that fit a multiprocessor.
  static Estimate ofKernel(const Card &card, const Counters &counters,
                           uint64_t blocks, uint64_t resident);
  static Estimate ofTransfer(const Card &card, uint64_t bytes);
  /// The fields of a JSON object, each after a comma.
  std::string describe() const;

  double memory = 0, issue = 0, chain = 0;
};

} // namespace ptxsim

#endif // PLUCK_LIB_SIMULATOR_MACHINE_ESTIMATE_H
