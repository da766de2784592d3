//===- Logic.cpp - Moves, comparisons and selections ----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Instructions/Instructions.h"

#include <cmath>

namespace ptxsim {

using u64 = uint64_t;

/// `mov` with a vector on one side.
static void runRepack(Warp &warp, const Instruction &instruction, Mask active) {
  unsigned sourceBits = instruction.type.bits / instruction.sourceCount;
  unsigned resultBits = instruction.type.bits / instruction.resultCount;
  Row whole{};
  for (unsigned i = 0; i < instruction.sourceCount; ++i)
    for (unsigned lane = 0; lane < kLanes; ++lane)
      whole[lane] |= (warp.rows[instruction.sources[i]][lane] &
                      ~u64(0) >> (64 - sourceBits))
                     << i * sourceBits;
  for (unsigned i = 0; i < instruction.resultCount; ++i)
    writeLanes(warp.rows[instruction.results[i]], active,
               [&](unsigned lane) { return whole[lane] >> i * resultBits; });
}

static void runSelect(Warp &warp, const Instruction &instruction, Mask active) {
  auto [first, second, predicate] = std::tuple(
      instruction.sources[0], instruction.sources[1], instruction.sources[2]);
  if (!warp.poisonOrigin.empty()) {
    Mask truth = warp.getTruth(instruction, 2);
    warp.setPoison(instruction.results[0], active,
                   warp.poison[predicate] | (truth & warp.poison[first]) |
                       (~truth & warp.poison[second]));
  }
  const Row &a = warp.rows[first], &b = warp.rows[second],
            &p = warp.rows[predicate];
  u64 flip = instruction.negated >> 2 & 1;
  writeLanes(warp.rows[instruction.results[0]], active, [&](unsigned lane) {
    return (p[lane] ^ flip) & 1 ? a[lane] : b[lane];
  });
}

enum Connective : uint8_t { kBoth, kEither, kOneOf, kAlone };

static Mask connect(unsigned connective, Mask a, Mask b) {
  return connective == kBoth     ? a & b
         : connective == kEither ? a | b
         : connective == kOneOf  ? a ^ b
                                 : a;
}

static void writeTruth(Warp &warp, Register result, Mask active, Mask truth) {
  writeLanes(warp.rows[result], active,
             [&](unsigned lane) { return truth >> lane & 1; });
}

/// A defined operand that decides the result makes it defined.
static void runPredicateLogic(Warp &warp, const Instruction &instruction,
                              Mask active) {
  Mask a = warp.getTruth(instruction, 0), b = warp.getTruth(instruction, 1);
  Mask poisonA = warp.poison[instruction.sources[0]],
       poisonB = warp.poison[instruction.sources[1]];
  Mask flip = instruction.variant == kBoth ? kAllLanes : 0;
  Mask decided = instruction.variant == kOneOf
                     ? 0
                     : (~poisonA & (a ^ flip)) | (~poisonB & (b ^ flip));
  warp.setPoison(instruction.results[0], active,
                 (poisonA | poisonB) & ~decided);
  writeTruth(warp, instruction.results[0], active,
             connect(instruction.variant, a, b));
}

/// A comparison is the set of outcomes for which it holds.
enum Outcome : uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

template <typename T>
static bool holds(unsigned outcomes, T a, T b) {
  return outcomes & (a < b    ? kLess
                     : a == b ? kEqual
                     : a > b  ? kGreater
                              : kUnordered);
}

/// `setp` on a type that C++ has, with one result and no further predicate.
template <typename T>
static Handler getPlainCompare() {
  return onWithModifiers<T, T>([](const Instruction &self, T a, T b) {
    return holds(self.variant, a, b);
  });
}

static Mask compareElement(Warp &warp, const Instruction &instruction,
                           int element) {
  Type type = {instruction.type.kind, instruction.type.bits};
  Mask truth = 0;
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    auto source = [&](int i) -> long double {
      u64 bits = extend(
          warp.rows[instruction.sources[i]][lane] >> element * type.bits, type);
      if (!type.isFloat())
        return type.kind == Type::Signed
                   ? static_cast<long double>(int64_t(bits))
                   : bits;
      double value = decodeFloatBits(bits, type);
      return instruction.flushes ? flushSubnormal(value, type) : value;
    };
    truth |= Mask(holds(instruction.variant % 16, source(0), source(1)))
             << lane;
  }
  return truth;
}

/// Every other `setp`, and `set`. The variant has the connective above the
/// outcomes.
static void runCompare(Warp &warp, const Instruction &instruction,
                       Mask active) {
  bool isPair = instruction.type.lanes == 2;
  Mask first = compareElement(warp, instruction, 0);
  Mask second = isPair ? compareElement(warp, instruction, 1) : ~first;
  Mask other = warp.getTruth(instruction, 2);
  first = connect(instruction.variant / 16, first, other);
  second = connect(instruction.variant / 16, second, other);
  if (instruction.opcode->starts_with("setp")) {
    writeTruth(warp, instruction.results[0], active, first);
    writeTruth(warp, instruction.results[1], active, second);
    return;
  }
  Type result = instruction.firstType;
  u64 yes = result.isFloat() ? encodeFloatBits(1, result)
            : isPair         ? 0xffff
                             : ~u64(0);
  writeLanes(warp.rows[instruction.results[0]], active, [&](unsigned lane) {
    return (first >> lane & 1 ? yes : 0) |
           (isPair && second >> lane & 1 ? yes << 16 : 0);
  });
}

static Handler decodeCompare(Opcode &opcode, Instruction &instruction) {
  // In the order of their sets of outcomes, from 1.
  std::optional<uint8_t> index =
      opcode.takeOneOf({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu",
                        "equ", "leu", "gtu", "neu", "geu"});
  if (std::optional<uint8_t> unsignedIndex =
          opcode.takeOneOf({"lo", "ls", "hi", "hs"}))
    index = std::array{0, 2, 3, 5}[*unsignedIndex];
  if (!index)
    return nullptr;
  instruction.variant = *index + 1;
  instruction.flushes = opcode.take("ftz");
  uint8_t connective = opcode.takeOneOf({"and", "or", "xor"}).value_or(kAlone);
  Type type = instruction.type;
  if (opcode.is("setp") && connective == kAlone &&
      instruction.resultCount == 1 && !instruction.flushes) {
    if (!type.isFloat())
      return forIntegerType(type,
                            []<typename T>(T) { return getPlainCompare<T>(); });
    if (type.bits >= 32)
      return type.bits == 32 ? getPlainCompare<float>()
                             : getPlainCompare<double>();
  }
  instruction.variant += 16 * connective;
  return runCompare;
}

static Handler decodeAddress(Opcode &opcode, Instruction &instruction) {
  if (opcode.is("cvta"))
    return opcode.take("to")
               ? onWithModifiers<u64>([](const Instruction &self, u64 a) {
                   return a - getWindow(self.space);
                 })
               : onWithModifiers<u64>([](const Instruction &self, u64 a) {
                   return getWindow(self.space) +
                          (self.space == Space::Global ? a : a % kWindowBytes);
                 });
  if (opcode.is("isspacep"))
    return onWithModifiers<u64>([](const Instruction &self, u64 a) {
      return self.space == Space::Global
                 ? a >= getWindow(Space::Param) + kWindowBytes
                 : a - getWindow(self.space) < kWindowBytes;
    });
  if (opcode.is("mapa"))
    return on<u64, uint8_t>([](u64 a, uint8_t rank) {
      return (a & ~(u64(0xff) << kSharedBits)) | u64(uint8_t(rank + 1))
                                                     << kSharedBits;
    });
  return nullptr;
}

Handler decodeLogic(Opcode &opcode, Instruction &instruction) {
  if (opcode.is("mov"))
    return instruction.sourceCount + instruction.resultCount > 2
               ? runRepack
               : onWithModifiers<u64>([](const Instruction &self, u64 a) {
                   return a ^ self.negated;
                 });
  if (opcode.is("setp") || opcode.is("set"))
    return decodeCompare(opcode, instruction);
  if (opcode.is("selp")) {
    instruction.tracksPoison = true;
    return runSelect;
  }
  if (opcode.is("not"))
    return on<u64>([](u64 a) { return ~a; });
  if (opcode.is("lop3") && instruction.resultCount == 1)
    return on<u64, u64, u64, u64>([](u64 a, u64 b, u64 c, u64 table) {
      u64 result = 0;
      for (int i = 0; i < 8; ++i)
        result |= table >> i & 1
                      ? (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c)
                      : 0;
      return result;
    });
  if (!opcode.is("and") && !opcode.is("or") && !opcode.is("xor"))
    return decodeAddress(opcode, instruction);
  if (instruction.type.kind == Type::Pred) {
    instruction.variant = opcode.is("and")  ? kBoth
                          : opcode.is("or") ? kEither
                                            : kOneOf;
    instruction.tracksPoison = true;
    return runPredicateLogic;
  }
  return opcode.is("and")  ? on<u64, u64>(std::bit_and<>())
         : opcode.is("or") ? on<u64, u64>(std::bit_or<>())
                           : on<u64, u64>(std::bit_xor<>());
}

} // namespace ptxsim
