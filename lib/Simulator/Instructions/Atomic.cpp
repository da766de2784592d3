//===- Atomic.cpp - Atomics and fences ------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Instructions/Instructions.h"

namespace ptxsim {

enum AtomicKind : uint8_t {
  kAdd,
  kMin,
  kMax,
  kAnd,
  kOr,
  kXor,
  kIncrement,
  kDecrement,
  kExchange,
  kCompare
};

static uint64_t addFloats(uint64_t a, uint64_t b, Type packed, Space space) {
  Type type = {packed.kind, packed.bits};
  // Only f32 in global memory flushes subnormals.
  auto flush = [&](double x) {
    return type.bits == 32 && space == Space::Global ? flushSubnormal(x, type)
                                                     : x;
  };
  uint64_t sum = 0;
  for (int i = 0; i < packed.lanes; ++i)
    sum |= encodeFloatBits(flush(flush(decodeFloatBits(a >> 16 * i, type)) +
                                 flush(decodeFloatBits(b >> 16 * i, type))),
                           type)
           << 16 * i;
  return sum;
}

static uint64_t update(const Instruction &instruction, Space space,
                       uint64_t old, uint64_t b, uint64_t c) {
  bool isLess = instruction.type.kind == Type::Signed
                    ? int64_t(old) < int64_t(b)
                    : old < b;
  switch (instruction.variant) {
  case kAdd:
    return instruction.type.isFloat()
               ? addFloats(old, b, instruction.type, space)
               : old + b;
  case kMin:
    return isLess ? old : b;
  case kMax:
    return isLess ? b : old;
  case kAnd:
    return old & b;
  case kOr:
    return old | b;
  case kXor:
    return old ^ b;
  case kIncrement:
    return old >= b ? 0 : old + 1;
  case kDecrement:
    return old == 0 || old > b ? b : old - 1;
  case kExchange:
    return b;
  default:
    return old == b ? c : old;
  }
}

static void runAtomic(Warp &warp, const Instruction &instruction, Mask active) {
  for (unsigned i = 0; i < instruction.sourceCount; ++i)
    warp.requireDefined(instruction, instruction.sources[i], active,
                        "an atomic's operand");
  if (instruction.releases)
    noteRelease(warp);
  WarpAccess access(warp, instruction, instruction.space,
                    instruction.type.getBytes());
  uint64_t digest = 0;
  uint64_t progress = warp.launch->progress;
  // The order among lanes is open, so the seed rotates it.
  int first = static_cast<int>(warp.launch->seed * (progress + 1) % kLanes);
  bool changes = false;
  forEachLane(std::rotr(active, first), [&](unsigned rotated) {
    unsigned lane = (rotated + first) % kLanes;
    auto source = [&](int i) {
      return warp.rows[instruction.sources[i]][lane];
    };
    Location location = access.locate(lane, source(0) + instruction.offsets[0]);
    uint64_t old = 0;
    if (!access.read(lane, location, &old) && instruction.variant != kExchange)
      warp.fail(lane, instruction, CUDA_ERROR_LAUNCH_FAILED,
                concat("uses an undefined value: nothing wrote ",
                       location.describe()));
    old = extend(old, instruction.type);
    uint64_t next = update(instruction, location.space, old,
                           extend(source(1), instruction.type),
                           extend(source(2), instruction.type));
    access.write(lane, location, &next, /*isDefined=*/true);
    warp.rows[instruction.results[0]][lane] = old;
    changes |= next != old;
    digest += (old + location.address * 1000003) * (2 * lane + 1);
  });
  warp.setPoison(instruction.results[0], active, 0);
  warp.launch->progress = progress + changes;
  warp.notePoll(instruction, digest);
  warp.isSpinning &= !changes;
}

Handler decodeAtomic(Opcode &opcode, Instruction &instruction) {
  if (opcode.is("fence") && opcode.take("proxy"))
    return opcode.take("async") ? runProxyFence : nullptr;
  if (opcode.is("fence"))
    opcode.take("mbarrier_init");
  if (opcode.is("fence") || opcode.is("membar"))
    return [](Warp &warp, const Instruction &, Mask) { noteRelease(warp); };
  if (!opcode.is("atom") && !opcode.is("red"))
    return nullptr;
  std::optional<uint8_t> kind = opcode.takeOneOf(
      {"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"});
  opcode.take("noftz");
  if (!kind || instruction.type.getBytes() < 2 ||
      (instruction.type.isFloat() && kind != kAdd))
    return nullptr;
  instruction.variant = *kind;
  instruction.isStrong = instruction.tracksPoison = true;
  instruction.flow = Flow::Poll;
  return runAtomic;
}

} // namespace ptxsim
