//===- Instructions.h - Opcodes and their handlers ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each family takes the modifiers that it understands out of the opcode. One
// that is left over makes the instruction unknown, so none is ever silently
// ignored.
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_SIMULATOR_INSTRUCTIONS_INSTRUCTIONS_H
#define PLUCK_LIB_SIMULATOR_INSTRUCTIONS_INSTRUCTIONS_H

#include "Simulator/Machine/Machine.h"

#include <cstring>
#include <optional>

namespace ptxsim {

class Opcode {
public:
  explicit Opcode(std::string_view text) {
    name = text.substr(0, text.find('.'));
    for (text.remove_prefix(name.size()); !text.empty();
         text.remove_prefix(modifiers.back().size() + 1))
      modifiers.push_back(text.substr(1, text.find('.', 1) - 1));
  }

  bool is(std::string_view wanted) const { return name == wanted; }
  bool has(std::string_view modifier) const {
    return std::ranges::count(modifiers, modifier) != 0;
  }
  bool take(std::string_view modifier) {
    return std::erase(modifiers, modifier) != 0;
  }
  /// The position among `choices` of the one that was there.
  std::optional<uint8_t>
  takeOneOf(std::initializer_list<std::string_view> choices) {
    for (const std::string_view &choice : choices)
      if (take(choice))
        return &choice - choices.begin();
    return std::nullopt;
  }
  bool isUsedUp() const { return modifiers.empty(); }

  /// Whether the first operand is written.
  bool hasResult() const {
    return !is("nanosleep") && !is("cp") && !is("setmaxnreg") &&
           !has("wait_group") && ((!is("bar") && !is("barrier")) || has("red"));
  }
  /// Takes types, the address space and the memory order.
  void takeCommonModifiers(Instruction &instruction);
  /// Takes `.rn` and its kin, `.ftz` and `.sat`.
  void takeFloatModifiers(Instruction &instruction);

  /// In the order in which they are written.
  std::vector<Type> types;

private:
  std::string_view name;
  std::vector<std::string_view> modifiers;
};

/// Each gives the handler for an opcode of its family, or null.
Handler decodeApproximate(Opcode &opcode, Instruction &instruction);
Handler decodeAtomic(Opcode &opcode, Instruction &instruction);
Handler decodeBulkCopy(Opcode &opcode, Instruction &instruction);
Handler decodeCollective(Opcode &opcode, Instruction &instruction);
Handler decodeConvert(Opcode &opcode, Instruction &instruction);
Handler decodeFloat(Opcode &opcode, Instruction &instruction);
Handler decodeInteger(Opcode &opcode, Instruction &instruction);
Handler decodeLogic(Opcode &opcode, Instruction &instruction);
Handler decodeMatrix(Opcode &opcode, Instruction &instruction);
Handler decodeMBarrier(Opcode &opcode, Instruction &instruction);
Handler decodeTransfer(Opcode &opcode, Instruction &instruction);
Handler decodeWarpgroup(Opcode &opcode, Instruction &instruction);

void chooseHandler(Opcode &opcode, Instruction &instruction);
/// Stops the kernel with a message.
void runUnknown(Warp &warp, const Instruction &instruction, Mask active);

template <typename T>
T fromRow(uint64_t value) {
  if constexpr (std::is_same_v<T, float>)
    return std::bit_cast<float>(static_cast<uint32_t>(value));
  else if constexpr (std::is_same_v<T, double>)
    return std::bit_cast<double>(value);
  else
    return static_cast<T>(value);
}

template <typename T>
uint64_t toRow(T value) {
  if constexpr (std::is_same_v<T, float>)
    return std::bit_cast<uint32_t>(value);
  else if constexpr (std::is_same_v<T, double>)
    return std::bit_cast<uint64_t>(value);
  else
    return static_cast<uint64_t>(value);
}

/// The low bits of `value`, extended as `type` says.
inline uint64_t extend(uint64_t value, Type type) {
  int unused = 64 - type.bits * type.lanes;
  return type.kind == Type::Signed
             ? static_cast<int64_t>(value << unused) >> unused
             : value << unused >> unused;
}

/// Sets the active lanes of `result` to `compute(lane)`, which may read its
/// own.
template <typename Compute>
void writeLanes(Row &result, Mask active, Compute compute) {
  if (active != kAllLanes)
    return forEachLane(
        active, [&](unsigned lane) { result[lane] = toRow(compute(lane)); });
  Row all;
  for (unsigned lane = 0; lane < kLanes; ++lane)
    all[lane] = toRow(compute(lane));
  result = all;
}

/// A handler from a function of the instruction and of its first sources.
template <typename Function, typename... Sources>
Handler lanewise(Function) {
  return [](Warp &warp, const Instruction &instruction, Mask active) {
    [&]<size_t... I>(std::index_sequence<I...>) {
      const Row *rows[] = {&warp.rows[instruction.sources[I]]...};
      writeLanes(warp.rows[instruction.results[0]], active, [&](unsigned lane) {
        return Function()(instruction, fromRow<Sources>((*rows[I])[lane])...);
      });
    }(std::index_sequence_for<Sources...>());
  };
}

/// The same, from a function of the sources alone.
template <typename... Sources, typename Function>
Handler on(Function) {
  auto withInstruction = [](const Instruction &, Sources... values) {
    return Function()(values...);
  };
  return lanewise<decltype(withInstruction), Sources...>(withInstruction);
}

template <typename... Sources, typename Function>
Handler onWithModifiers(Function function) {
  return lanewise<Function, Sources...>(function);
}

/// Calls `choose` with a value of the C++ type for an integer type.
template <typename Choose>
Handler forIntegerType(Type type, Choose choose) {
  bool isSigned = type.kind == Type::Signed;
  if (type.isFloat() || type.lanes != 1)
    return nullptr;
  auto withSign = [&]<typename T>(T zero) {
    return isSigned ? choose(zero) : choose(std::make_unsigned_t<T>(zero));
  };
  if (type.bits == 16)
    return withSign(int16_t());
  if (type.bits == 32)
    return withSign(int32_t());
  if (type.bits == 64)
    return withSign(int64_t());
  return nullptr;
}

/// One element of a float type, and back with rounding. NaN becomes canonical.
double decodeFloatBits(uint64_t bits, Type type);
uint64_t encodeFloatBits(double value, Type type,
                         Rounding rounding = Rounding::Nearest);
/// Zero with the same sign, if `value` is subnormal in `type`.
double flushSubnormal(double value, Type type);

/// Adds `count` products to a row of sums, as a tensor core does. Each term
/// loses its bits more than `bits` below the leading bit of the largest.
void addProducts(double (&sums)[8], const double *left,
                 const double (*right)[8], unsigned count, int bits,
                 bool truncates);
/// The f16 or bf16 in the low bits.
inline double decodeFactor(uint64_t bits, Type::Kind kind) {
  return kind == Type::BFloat ? fromRow<float>(bits << 16)
                              : decodeFloatBits(bits & 0xffff, {kind, 16});
}

} // namespace ptxsim

#endif // PLUCK_LIB_SIMULATOR_INSTRUCTIONS_INSTRUCTIONS_H
