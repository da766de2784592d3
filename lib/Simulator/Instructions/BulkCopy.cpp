//===- BulkCopy.cpp - Bulk and tensor copies ------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A copy moves units of 16 bytes between global and shared memory. A tensor
// copy moves a box, whose elements outside the tensor read as zeros and are not
// written.
//
//===----------------------------------------------------------------------===//

#include "Simulator/Instructions/Instructions.h"
#include <cstring>

namespace ptxsim {

namespace {
/// The first `bytes` bytes of the unit lie in the tensor.
struct Unit {
  uint32_t shared;
  uint64_t global;
  unsigned bytes;
};

/// One lane's operands: the destination, the source, and for a load the
/// mbarrier. A map's coordinates follow it, and a plain copy's size follows
/// the source.
class BulkCopy {
public:
  BulkCopy(Warp &warp, const Instruction &instruction, unsigned lane)
      : warp(warp), instruction(instruction), lane(lane),
        stores(instruction.variant & 1), rank(instruction.variant / 2) {}
  void run();

private:
  uint64_t get(unsigned source) const {
    warp.requireDefined(instruction, instruction.sources[source], 1U << lane,
                        "an address");
    return warp.rows[instruction.sources[source]][lane];
  }
  void requireAligned(uint64_t number, unsigned bytes, const char *what) const {
    if (number % bytes)
      warp.fail(lane, instruction, CUDA_ERROR_MISALIGNED_ADDRESS,
                concat("misaligned: ", what, " must be a multiple of ", bytes,
                       ", but is ", hex(number)));
  }
  uint64_t getGlobal() const {
    return get(!stores) + instruction.offsets[!stores];
  }
  uint32_t getShared() const;
  TensorMap readMap() const;
  std::vector<Unit> listBox() const;
  std::vector<Unit> listRun() const;
  void move(std::span<const Unit> units, const AgentAccess &shared) const;

  Warp &warp;
  const Instruction &instruction;
  unsigned lane;
  bool stores;
  unsigned rank;
};
} // namespace

uint32_t BulkCopy::getShared() const {
  uint32_t address = get(stores ? 1 + rank : 0) + instruction.offsets[stores];
  // An address in the cluster may name the block itself.
  return address >> kSharedBits == warp.block->rank + 1
             ? address % (1 << kSharedBits)
             : address;
}

TensorMap BulkCopy::readMap() const {
  requireAligned(getGlobal(), 64, "a tensor map's address");
  uint8_t bytes[sizeof(CUtensorMap)];
  {
    WarpAccess access(warp, instruction, Space::Generic, 16);
    for (unsigned i = 0; i < sizeof bytes; i += 16)
      std::memcpy(bytes + i, access.locate(lane, getGlobal() + i).data, 16);
  }
  TensorMap map;
  std::memcpy(&map, bytes, sizeof map);
  if (map.magic != TensorMap::kMagic || map.rank != rank)
    warp.fail(lane, instruction, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              concat("found no tensor map of rank ", rank));
  return map;
}

std::vector<Unit> BulkCopy::listBox() const {
  TensorMap map = readMap();
  warp.launch->layouts.insert(concat(stores ? "store" : "load", " of rank ",
                                     rank, ", swizzle ", +map.swizzleBytes));
  auto getFirst = [&](unsigned i) -> int64_t {
    return static_cast<int32_t>(get(2 - stores + i));
  };
  requireAligned(getShared(), 128, "a box's shared address");
  requireAligned(getFirst(0) * map.elementBytes, 16, "a box's first column");
  unsigned rowUnits = map.box[0] * map.elementBytes / 16, count = rowUnits;
  for (unsigned i = 1; i < rank; ++i)
    count *= map.box[i];

  std::vector<Unit> units;
  for (unsigned unit = 0; unit < count; ++unit) {
    int64_t start = getFirst(0) * map.elementBytes + unit % rowUnits * 16L;
    int64_t left = int64_t(map.sizes[0] * map.elementBytes) - start;
    uint64_t address = map.address + start;
    bool isInside = start >= 0;
    for (unsigned i = 1, rest = unit / rowUnits; i < rank; ++i) {
      uint64_t index = getFirst(i) + rest % map.box[i];
      rest /= map.box[i];
      isInside &= index < map.sizes[i];
      address += index * map.strideBytes[i];
    }
    units.push_back(
        {swizzle(getShared() + 16 * unit, map.swizzleBytes), address,
         isInside ? unsigned(std::clamp<int64_t>(left, 0, 16)) : 0});
  }
  return units;
}

std::vector<Unit> BulkCopy::listRun() const {
  auto bytes = static_cast<uint32_t>(get(2));
  requireAligned(bytes, 16, "a copy's size");
  requireAligned(getShared(), 16, "a copy's shared address");
  std::vector<Unit> units;
  for (uint32_t i = 0; i < bytes && i <= warp.block->shared.size(); i += 16)
    units.push_back({getShared() + i, getGlobal() + i, 16});
  return units;
}

/// As many units as a warp's access has.
void BulkCopy::move(std::span<const Unit> units,
                    const AgentAccess &shared) const {
  WarpAccess whole(warp, instruction, Space::Global, 16);
  for (const Unit &unit : units) {
    uint8_t data[16] = {};
    bool isDefined = true;
    if (stores && !shared.read(unit.shared, data) && unit.bytes)
      warp.fail(lane, instruction, CUDA_ERROR_LAUNCH_FAILED,
                concat("uses an undefined value as a result; most recently, ",
                       warp.poisonOrigin));
    auto transfer = [&](WarpAccess &access, unsigned first) {
      Location location = access.locate(lane, unit.global + first);
      if (stores)
        access.write(lane, location, data + first, /*isDefined=*/true);
      else
        isDefined &= access.read(lane, location, data + first);
    };
    if (unit.bytes == 16) {
      transfer(whole, 0);
    } else {
      WarpAccess part(warp, instruction, Space::Global, 1);
      for (unsigned i = 0; i < unit.bytes; ++i)
        transfer(part, i);
    }
    if (!stores)
      shared.write(unit.shared, data, isDefined);
  }
}

void BulkCopy::run() {
  std::vector<Unit> units = rank ? listBox() : listRun();
  MBarrier *barrier = nullptr;
  Agent agent = {Agent::kFirstStorer + warp.number, warp.committedStores + 1};
  if (!stores) {
    barrier =
        &findMBarrier(warp, lane, instruction,
                      get(2 + std::max(rank, 1U)) + instruction.offsets[2]);
    agent = {barrier->agent, warp.block->copies[barrier->agent] + 1};
  }
  warp.block->copies[agent.number] = agent.operation;
  for (size_t first = 0; first < units.size(); first += kLanes)
    move(std::span(units).subspan(
             first, std::min<size_t>(kLanes, units.size() - first)),
         {warp, lane, instruction, agent});
  if (!barrier)
    return;
  barrier->pendingBytes -= 16 * std::ssize(units);
  barrier->open.clock.ended[agent.number] = agent.operation;
  barrier->open.cycle =
      std::max(barrier->open.cycle, warp.timeline.getCopiesArriveAt());
  advancePhase(warp, *barrier);
}

/// A warp's stores form groups together. Those of the last `n` may go on.
static void awaitStores(Warp &warp, const Instruction &instruction, Mask) {
  Time spared = warp.rows[instruction.sources[0]][0];
  warp.asyncClock.ended[Agent::kFirstStorer + warp.number] =
      warp.committedStores - std::min(spared, warp.committedStores);
}

Handler decodeBulkCopy(Opcode &opcode, Instruction &instruction) {
  if (!opcode.is("cp") || !opcode.take("async") || !opcode.take("bulk"))
    return nullptr;
  if (opcode.take("commit_group"))
    return
        [](Warp &warp, const Instruction &, Mask) { ++warp.committedStores; };
  if (opcode.take("wait_group")) {
    opcode.take("read");
    return awaitStores;
  }
  unsigned rank = 0;
  if (opcode.take("tensor")) {
    rank = opcode.takeOneOf({"1d", "2d", "3d", "4d", "5d"}).value_or(5) + 1;
    opcode.take("tile");
  }
  std::optional<uint8_t> stores =
      opcode.takeOneOf({"mbarrier::complete_tx::bytes", "bulk_group"});
  unsigned hints = opcode.take("L2::cache_hint");
  if (!stores || instruction.opcode->find(".global") == std::string::npos ||
      instruction.sourceCount != 3 + std::max(rank, 1U) - *stores + hints)
    return nullptr;
  instruction.variant = *stores + 2 * rank;
  instruction.copiesAsync = true;
  return [](Warp &warp, const Instruction &self, Mask lanes) {
    forEachLane(lanes,
                [&](unsigned lane) { BulkCopy(warp, self, lane).run(); });
  };
}

} // namespace ptxsim
