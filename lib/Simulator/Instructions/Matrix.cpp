//===- Matrix.cpp - Tensor cores and their loads --------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A register of a fragment holds two neighbours in a row of an 8 x 8 matrix:
// lane l has row l / 4, and the columns from 2 * (l % 4).
//
//===----------------------------------------------------------------------===//

#include "Simulator/Instructions/Instructions.h"

namespace ptxsim {

/// Lanes 8m to 8m + 7 give the addresses of the rows of matrix m.
template <bool Transposes>
static void runLoadMatrix(Warp &warp, const Instruction &instruction,
                          Mask lanes) {
  unsigned count = instruction.resultCount;
  Mask givers = kAllLanes >> (kLanes - 8 * count);
  warp.requireDefined(instruction, instruction.sources[0], givers,
                      "an address");
  WarpAccess access(warp, instruction, instruction.space, 16);
  uint16_t rows[kLanes][8];
  Mask undefined = 0;
  forEachLane(givers, [&](unsigned lane) {
    uint64_t address =
        warp.rows[instruction.sources[0]][lane] + instruction.offsets[0];
    undefined |=
        Mask(!access.read(lane, access.locate(lane, address), rows[lane]))
        << lane;
  });
  for (unsigned m = 0; m < count; ++m) {
    Mask poisoned = 0;
    writeLanes(warp.rows[instruction.results[m]], lanes, [&](unsigned lane) {
      auto at = [&](unsigned column) -> uint32_t {
        unsigned row = 8 * m + (Transposes ? column : lane / 4);
        poisoned |= (undefined >> row & 1) << lane;
        return rows[row][Transposes ? lane / 4 : column];
      };
      return at(lane % 4 * 2) | at(lane % 4 * 2 + 1) << 16;
    });
    warp.setPoison(instruction.results[m], lanes, poisoned);
  }
}

/// D (16 x 8) = A (16 x Depth) B (Depth x 8) + C, with f16 or bf16 factors.
template <unsigned Depth, Type::Kind Kind>
static void runMultiply(Warp &warp, const Instruction &instruction, Mask) {
  ++warp.launch->counters.mmaInstructions;
  constexpr unsigned kSteps = Depth / 8;
  double a[16][Depth], b[Depth][8];
  for (unsigned lane = 0; lane < kLanes; ++lane)
    for (unsigned step = 0; step < kSteps; ++step)
      for (unsigned half = 0; half < 2; ++half) {
        auto element = [&](unsigned source) {
          uint64_t bits =
              warp.rows[instruction.sources[source]][lane] >> 16 * half &
              0xffff;
          return Kind == Type::BFloat ? fromRow<float>(bits << 16)
                                      : decodeFloatBits(bits, {Kind, 16});
        };
        unsigned depth = 8 * step + lane % 4 * 2 + half;
        a[lane / 4][depth] = element(2 * step);
        a[lane / 4 + 8][depth] = element(2 * step + 1);
        b[depth][lane / 4] = element(2 * kSteps + step);
      }

  // The manual leaves the order and the rounding of the sum open.
  double product[16][8] = {};
  for (unsigned row = 0; row < 16; ++row)
    for (unsigned depth = 0; depth < Depth; ++depth)
      for (unsigned column = 0; column < 8; ++column)
        product[row][column] += a[row][depth] * b[depth][column];

  Type sum = instruction.type;
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    std::array<uint64_t, 4> results{};
    auto start = [&](unsigned i) {
      return warp.rows[instruction.sources[3 * kSteps + i]][lane];
    };
    for (unsigned i = 0; i < 4; ++i) {
      double term = product[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
      if (sum.bits == 32)
        results[i] = std::bit_cast<uint32_t>(
            static_cast<float>(term + fromRow<float>(start(i))));
      else
        results[i / 2] |=
            encodeFloatBits(
                term + decodeFloatBits(start(i / 2) >> i % 2 * 16, sum), sum)
            << i % 2 * 16;
    }
    for (unsigned i = 0; i < instruction.resultCount; ++i)
      warp.rows[instruction.results[i]][lane] = results[i];
  }
}

Handler decodeMatrix(Opcode &opcode, Instruction &instruction) {
  if (!opcode.take("sync") || !opcode.take("aligned"))
    return nullptr;
  instruction.flow = Flow::Collective;
  instruction.variant = kWholeWarp;
  if (opcode.is("ldmatrix") && opcode.take("m8n8") &&
      opcode.takeOneOf({"x1", "x2", "x4"})) {
    instruction.tracksPoison = true;
    return opcode.take("trans") ? runLoadMatrix<true> : runLoadMatrix<false>;
  }
  if (!opcode.is("mma") || !opcode.take("row") || !opcode.take("col") ||
      opcode.types.size() != 4 || !opcode.types[1].isFloat() ||
      opcode.types[1].bits != 16 ||
      instruction.firstType.bits != instruction.type.bits)
    return nullptr;
  bool isBrain = opcode.types[1].kind == Type::BFloat;
  if (opcode.take("m16n8k16"))
    return isBrain ? runMultiply<16, Type::BFloat>
                   : runMultiply<16, Type::Float>;
  if (opcode.take("m16n8k8"))
    return isBrain ? runMultiply<8, Type::BFloat> : runMultiply<8, Type::Float>;
  return nullptr;
}

} // namespace ptxsim
