//===- Convert.cpp - Conversions and float formats ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Instructions/Instructions.h"

#include <cmath>

namespace ptxsim {

static int getFractionBits(Type type) {
  return type.kind == Type::BFloat ? 7
         : type.bits == 16         ? 10
         : type.bits == 32         ? 23
                                   : 52;
}

/// The exponent of the smallest normal number.
static int getMinExponent(Type type) {
  return 2 - (1 << (type.bits - getFractionBits(type) - 2));
}

double decodeFloatBits(uint64_t bits, Type type) {
  if (type.bits == 64)
    return fromRow<double>(bits);
  if (type.bits == 32 || type.kind == Type::BFloat)
    return fromRow<float>(bits << (32 - type.bits));
  uint64_t moved = (bits & 0x7fff) << 42;
  double magnitude = (bits & 0x7c00) == 0x7c00
                         ? fromRow<double>(moved | uint64_t(0x7ff) << 52)
                         : fromRow<double>(moved) * 0x1p1008;
  return bits & 0x8000 ? -magnitude : magnitude;
}

template <typename Real>
static Real roundToInteger(Real value, Rounding rounding) {
  switch (rounding) {
  case Rounding::Zero:
    return std::trunc(value);
  case Rounding::Down:
    return std::floor(value);
  case Rounding::Up:
    return std::ceil(value);
  default:
    return std::rint(value);
  }
}

template <typename Real>
static uint64_t encode(Real value, Type type, Rounding rounding) {
  uint64_t signBit = uint64_t(1) << (type.bits - 1);
  if (std::isnan(value))
    return signBit - 1;
  if (rounding == Rounding::Nearest && type.bits >= 32)
    return type.bits == 32 ? toRow(static_cast<float>(value))
                           : toRow(static_cast<double>(value));
  int fraction = getFractionBits(type);
  uint64_t sign = std::signbit(value) ? signBit : 0;
  uint64_t infinity = (signBit - 1) >> fraction << fraction;
  if (std::isinf(value) || value == 0)
    return sign | (value == 0 ? 0 : infinity);
  // Count in units of the last place. A carry out of them raises the exponent.
  int exponent = std::max(std::ilogb(value), getMinExponent(type));
  auto units = static_cast<uint64_t>(std::abs(
      roundToInteger(std::ldexp(value, fraction - exponent), rounding)));
  uint64_t bits =
      (static_cast<uint64_t>(exponent - getMinExponent(type)) << fraction) +
      units;
  bool overflowsToInfinity = rounding == Rounding::Nearest ||
                             rounding == (sign ? Rounding::Down : Rounding::Up);
  return sign | std::min(bits, overflowsToInfinity ? infinity : infinity - 1);
}

uint64_t encodeFloatBits(double value, Type type, Rounding rounding) {
  return encode(value, type, rounding);
}

double flushSubnormal(double value, Type type) {
  auto smallest = fromRow<double>(uint64_t(getMinExponent(type) + 1023) << 52);
  return std::abs(value) < smallest ? std::copysign(0.0, value) : value;
}

/// `Real` holds every value of both types.
template <typename Real>
static uint64_t convertThrough(const Instruction &instruction, uint64_t bits) {
  Type from = instruction.type;
  Type to = {instruction.firstType.kind, instruction.firstType.bits};
  Real value = 0;
  if (from.isFloat())
    value = instruction.flushes && from.bits == 32
                ? flushSubnormal(decodeFloatBits(bits, from), from)
                : decodeFloatBits(bits, from);
  else if (from.kind == Type::Signed)
    value = static_cast<int64_t>(extend(bits, from));
  else
    value = extend(bits, from);
  if (instruction.variant)
    value = roundToInteger(value, instruction.rounding);

  if (to.isFloat()) {
    if (instruction.saturates)
      value = value > 0 ? std::min<Real>(value, 1) : 0;
    uint64_t result = encode(value, to, instruction.rounding);
    return instruction.flushes && to.bits == 32
               ? encodeFloatBits(
                     flushSubnormal(decodeFloatBits(result, to), to), to)
               : result;
  }
  if (std::isnan(value))
    return from.bits == 64 || to.bits == 64 ? uint64_t(1) << (to.bits - 1) : 0;
  bool isSigned = to.kind == Type::Signed;
  Real limit = std::ldexp(Real(1), to.bits - isSigned);
  value = std::clamp(value, isSigned ? -limit : 0, limit - 1);
  return isSigned ? static_cast<int64_t>(value) : static_cast<uint64_t>(value);
}

static uint64_t convert(const Instruction &instruction, uint64_t bits) {
  // Arithmetic on long doubles is several times slower.
  auto isLong = [](Type type) { return !type.isFloat() && type.bits == 64; };
  return isLong(instruction.type) || isLong(instruction.firstType)
             ? convertThrough<long double>(instruction, bits)
             : convertThrough<double>(instruction, bits);
}

Handler decodeConvert(Opcode &opcode, Instruction &instruction) {
  if (!opcode.is("cvt") || opcode.types.size() != 2)
    return nullptr;
  opcode.takeFloatModifiers(instruction);
  if (std::optional<uint8_t> toInteger =
          opcode.takeOneOf({"rni", "rzi", "rmi", "rpi"})) {
    instruction.rounding = static_cast<Rounding>(*toInteger);
    instruction.variant = 1;
  }
  if (!instruction.type.isFloat() && !instruction.firstType.isFloat() &&
      !instruction.saturates)
    return onWithModifiers<uint64_t>([](const Instruction &self, uint64_t a) {
      return extend(extend(a, self.type), self.firstType);
    });
  if (instruction.firstType.lanes == 2)
    return onWithModifiers<uint64_t, uint64_t>(
        [](const Instruction &self, uint64_t high, uint64_t low) {
          return convert(self, high) << 16 | convert(self, low);
        });
  return onWithModifiers<uint64_t>(
      [](const Instruction &self, uint64_t a) { return convert(self, a); });
}

} // namespace ptxsim
