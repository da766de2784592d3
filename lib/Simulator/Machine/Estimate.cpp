//===- Estimate.cpp - An estimate of a launch's time ----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A launch takes the longest of its memory time, its issue time and its chain
// of waits, plus a fixed cost. docs/estimate.md has the model and its errors.
// No constant here was fitted to a measured time.
//
//===----------------------------------------------------------------------===//

#include "Simulator/Machine/Estimate.h"

#include "Simulator/Instructions/Instructions.h"

#include <cmath>

namespace ptxsim {

/// From NVIDIA's specifications.
static constexpr Card kCards[] = {{"h100", 132, 1.98, 3.35},
                                  {"h200", 132, 1.98, 4.8},
                                  {"h100-pcie", 114, 1.755, 2.0}};
/// The share of that bandwidth that a plain copy reaches.
static constexpr double kCopyShare = 0.9;
/// From lomolisso/h100-microbench.
static constexpr double kL2TerabytesPerSecond = 7.7, kBytesPerCycle = 61,
                        kLaunchMicroseconds = 2.1;
static constexpr int kSchedulers = 4, kArithmeticCycles = 4;

const Card *findCard(std::string_view option) {
  const Card *card = std::ranges::find(kCards, option, &Card::option);
  return card == std::end(kCards) ? nullptr : card;
}

/// The instructions on the usual path of what ptxas 13.0 makes for sm_90.
static int getWeight(const Opcode &opcode, const Instruction &instruction) {
  bool isWide = instruction.type.bits == 64;
  if (!instruction.isCounted || opcode.is("mov") || opcode.is("cvta") ||
      instruction.space == Space::Param)
    return 0;
  // Its 4096 operations take a tensor core 4 cycles, and `mma` reaches two
  // thirds of that rate.
  if (opcode.is("mma"))
    return 6;
  bool divides = opcode.is("div") || opcode.is("rem");
  if (!instruction.type.isFloat()) {
    if (divides)
      return isWide ? 70 : instruction.type.kind == Type::Signed ? 24 : 18;
    if (!isWide || instruction.space != Space::Generic || opcode.is("ld") ||
        opcode.is("st"))
      return 1;
    if (opcode.is("mul") || opcode.is("mad"))
      return opcode.has("hi") ? 7 : 4;
    return opcode.is("min") || opcode.is("max") ? 4 : 2;
  }
  if (opcode.has("approx"))
    return (opcode.has("ftz") ? 1 : 4) + (divides ? 2 : 0);
  if (divides || opcode.is("rcp") || opcode.is("sqrt"))
    return isWide ? 19 : opcode.has("full") ? 9 : 12;
  return 1;
}

void assignCosts(Instruction &instruction) {
  if (!instruction.opcode)
    return;
  Opcode opcode(*instruction.opcode);
  instruction.weight = getWeight(opcode, instruction);
  // A shuffle goes through the same unit as shared memory.
  instruction.latency =
      opcode.is("shfl") || opcode.is("match") || opcode.is("redux")
          ? kSharedCycles
          : kArithmeticCycles * instruction.weight;
}

bool SectorSet::insert(uint64_t sector) {
  if (!lastPage || lastNumber != sector / kPageSectors) {
    lastNumber = sector / kPageSectors;
    lastPage = &pages[lastNumber];
  }
  bool isNew = !(*lastPage)[sector % kPageSectors];
  lastPage->set(sector % kPageSectors);
  return isNew;
}

Estimate Estimate::ofTransfer(const Card &card, uint64_t bytes) {
  return {double(bytes) / (kCopyShare * card.terabytesPerSecond * 1e6)};
}

Estimate Estimate::ofKernel(const Card &card, const Counters &counters,
                            uint64_t blocks, uint64_t resident) {
  double cycle = 1e-3 / card.gigahertz;
  double busy = std::min(double(blocks), card.multiprocessors);
  auto bytes = double(counters.globalBytes);
  return {std::max({ofTransfer(card, counters.distinctBytes).memory,
                    bytes / (kL2TerabytesPerSecond * 1e6),
                    bytes / busy / kBytesPerCycle * cycle}),
          std::max(double(std::max(counters.issueSlots, counters.tensorSlots)) /
                       busy,
                   double(counters.mostSlotsInBlock)) /
              kSchedulers * cycle,
          double(counters.longestChain) * cycle *
              std::ceil(double(blocks) /
                        (card.multiprocessors * double(resident)))};
}

std::string Estimate::describe() const {
  return concat(std::fixed, R"(, "estimated_us": )",
                kLaunchMicroseconds + std::max({memory, issue, chain}),
                R"(, "estimated_memory_us": )", memory,
                R"(, "estimated_issue_us": )", issue,
                R"(, "estimated_chain_us": )", chain);
}

} // namespace ptxsim
