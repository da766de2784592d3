//===- Agents.cpp - Waits, fences and their checks ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Machine/Machine.h"
#include <cstring>

namespace ptxsim {

void wake(Block &block) {
  for (Warp &warp : block.warps)
    for (Path &path : warp.paths) {
      if (path.state != Path::Awaiting)
        continue;
      const Instruction &instruction = warp.launch->program->code[path.pc];
      instruction.run(warp, instruction, path.lanes);
      if (!std::exchange(warp.isBlocked, false))
        path = {path.pc + 1, path.lanes};
    }
}

/// It covers the writes that are ordered before it, whoever made them.
void runProxyFence(Warp &warp, const Instruction &, Mask) {
  std::array<Time, 32> &fenced = warp.asyncClock.fenced;
  AsyncClock::raise(fenced, warp.warpSyncedAt);
  for (Time &time : fenced)
    time = std::max(time, warp.block->syncedAt);
  fenced[warp.number] = ++warp.launch->clock;
}

void checkProductUses(Warp &warp, const Instruction &instruction, Mask lanes) {
  Products &products = warp.products;
  // ptxas gives both ends of such a move one register.
  if (instruction.resultCount == 1 && instruction.sourceCount == 1 &&
      instruction.opcode->starts_with("mov.")) {
    products.uses[instruction.results[0]] =
        products.uses[instruction.sources[0]];
    return;
  }
  auto check = [&](Register row, bool writes) {
    const ProductUse &use = products.uses[row];
    if (use.group > products.awaited && (writes || use.isSum))
      warp.fail(std::countr_zero(lanes), instruction, CUDA_ERROR_LAUNCH_FAILED,
                concat(writes ? "writes " : "reads ",
                       use.isSum ? "an accumulator" : "a factor",
                       " of a product that it has not waited for"));
  };
  for (unsigned i = 0; i < instruction.sourceCount; ++i)
    check(instruction.sources[i], /*writes=*/false);
  for (unsigned i = 0; i < instruction.resultCount; ++i) {
    check(instruction.results[i], /*writes=*/true);
    products.uses[instruction.results[i]] = {.neededFence =
                                                 products.fences + 1};
  }
}

void checkCopiesEnded(Warp &warp, const Instruction &exit, Mask lanes) {
  AsyncClock known;
  for (const Warp &other : warp.block->warps)
    known.learn(other.asyncClock);
  for (unsigned agent = 0; agent < Agent::kCount; ++agent)
    if (known.ended[agent] < warp.block->copies[agent])
      warp.fail(std::countr_zero(lanes), exit, CUDA_ERROR_LAUNCH_FAILED,
                "the block exits while a bulk copy is in flight");
}

Location AgentAccess::locate(uint32_t address, Access access) const {
  Block &block = *warp.block;
  if (uint64_t{address} + 16 > block.shared.size())
    warp.fail(lane, instruction, CUDA_ERROR_ILLEGAL_ADDRESS,
              concat("out of bounds: 16 bytes at shared address ", hex(address),
                     "; the block has ", block.shared.size(), " bytes"));
  Location location = {&block.shared[address], nullptr, &block.shadow,
                       Space::Shared, address};
  if (warp.launch->sanitizes) {
    location.written = &block.sharedWritten[address];
    checkRaces(warp, lane, instruction, location, 16, access, agent);
  }
  return location;
}

bool AgentAccess::read(uint32_t address, void *data) const {
  Location location = locate(address, Access::Read);
  std::memcpy(data, location.data, 16);
  if (!location.written || !std::memchr(location.written, 0, 16))
    return true;
  warp.notePoison(concat("PTX line ", instruction.line, " read ",
                         location.describe(), ", which nothing wrote"));
  return false;
}

void AgentAccess::write(uint32_t address, const void *data,
                        bool isDefined) const {
  Location location = locate(address, Access::Write);
  std::memcpy(location.data, data, 16);
  if (location.written)
    std::memset(location.written, isDefined, 16);
}

} // namespace ptxsim
