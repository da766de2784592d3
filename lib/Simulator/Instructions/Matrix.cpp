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
#include <cmath>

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

/// The reverse of `runLoadMatrix`.
template <bool Transposes>
static void runStoreMatrix(Warp &warp, const Instruction &instruction,
                           Mask lanes) {
  Mask givers = kAllLanes >> (kLanes - 8 * (instruction.sourceCount - 1));
  warp.requireDefined(instruction, instruction.sources[0], givers,
                      "an address");
  WarpAccess access(warp, instruction, instruction.space, 16);
  forEachLane(givers, [&](unsigned lane) {
    Register source = instruction.sources[1 + lane / 8];
    uint16_t row[8];
    for (unsigned i = 0; i < 8; ++i) {
      unsigned at = Transposes ? 8 * i + lane % 8 : lane % 8 * 8 + i;
      row[i] = warp.rows[source][at / 2] >> at % 2 * 16;
    }
    uint64_t address =
        warp.rows[instruction.sources[0]][lane] + instruction.offsets[0];
    access.write(lane, access.locate(lane, address), row,
                 !(warp.poison[source] & lanes));
  });
}

// The manual leaves the rounding open, and this follows Fasi, Higham, Mikaitis
// and Pranesh, "Numerical behavior of NVIDIA tensor cores". Products are exact,
// and an f32 sum is rounded towards zero.
void addProducts(double (&sums)[8], const double *left,
                 const double (*right)[8], unsigned count, int bits,
                 bool truncates) {
  // Most of the time of simulated attention is spent here, and compilers do not
  // vectorize it on their own.
  using Reals = double __attribute__((vector_size(32)));
  using Bits = uint64_t __attribute__((vector_size(32)));
  using Units = int32_t __attribute__((vector_size(16)));
  constexpr uint64_t kExponent = uint64_t(0x7ff) << 52;
  for (unsigned first = 0; first < 8; first += 4) {
    Reals terms[17], plain, largest = {};
    std::memcpy(&plain, sums + first, sizeof(Reals));
    terms[count] = plain;
    for (unsigned i = 0; i < count; ++i) {
      std::memcpy(&terms[i], right[i] + first, sizeof(Reals));
      plain += terms[i] *= left[i];
    }
    for (unsigned i = 0; i <= count; ++i) {
      auto leading = Reals(Bits(terms[i]) & kExponent);
      largest = leading > largest ? leading : largest;
    }
    auto isPlain = (largest == 0) | ((Bits(plain) & kExponent) == kExponent);
    auto scale = Reals((uint64_t(2046 + bits) << 52) - Bits(largest));
    // In units of the last bit that is kept, a sum of 17 terms fits 31 bits.
    Units total = {};
    for (unsigned i = 0; i <= count; ++i)
      total += __builtin_convertvector(isPlain ? 0 : terms[i] * scale, Units);
    Reals sum = __builtin_convertvector(total, Reals) / scale;
    // A double has 29 more bits than a float.
    sum = isPlain ? plain : truncates ? Reals(Bits(sum) >> 29 << 29) : sum;
    std::memcpy(sums + first, &sum, sizeof(Reals));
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
          return decodeFactor(
              warp.rows[instruction.sources[source]][lane] >> 16 * half, Kind);
        };
        unsigned depth = 8 * step + lane % 4 * 2 + half;
        a[lane / 4][depth] = element(2 * step);
        a[lane / 4 + 8][depth] = element(2 * step + 1);
        b[depth][lane / 4] = element(2 * kSteps + step);
      }

  Type type = instruction.type;
  bool isWide = type.bits == 32;
  double sums[16][8];
  auto getSum = [&](unsigned lane, unsigned i) -> double & {
    return sums[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
  };
  for (unsigned lane = 0; lane < kLanes; ++lane)
    for (unsigned i = 0; i < 4; ++i) {
      uint64_t start =
          warp.rows[instruction.sources[3 * kSteps + (isWide ? i : i / 2)]]
                   [lane];
      getSum(lane, i) = isWide ? fromRow<float>(start)
                               : decodeFloatBits(start >> i % 2 * 16, type);
    }

  // From sm_90 on, a step takes twice the products and keeps one more bit.
  bool isNew = warp.launch->chip >= 90;
  unsigned count = isNew ? Depth : 8;
  for (unsigned row = 0; row < 16; ++row)
    for (unsigned first = 0; first < Depth; first += count)
      addProducts(sums[row], a[row] + first, b + first, count, isNew ? 25 : 24,
                  isWide);

  for (unsigned lane = 0; lane < kLanes; ++lane)
    for (unsigned i = 0; i < instruction.resultCount; ++i)
      warp.rows[instruction.results[i]][lane] =
          isWide ? toRow(static_cast<float>(getSum(lane, i)))
                 : encodeFloatBits(getSum(lane, 2 * i), type) |
                       encodeFloatBits(getSum(lane, 2 * i + 1), type) << 16;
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
  if (opcode.is("stmatrix") && opcode.take("m8n8") &&
      opcode.takeOneOf({"x1", "x2", "x4"}))
    return opcode.take("trans") ? runStoreMatrix<true> : runStoreMatrix<false>;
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
