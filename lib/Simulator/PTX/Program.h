//===- Program.h - A kernel, decoded for running --------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_SIMULATOR_PTX_PROGRAM_H
#define PLUCK_LIB_SIMULATOR_PTX_PROGRAM_H

#include "Simulator/PTX/Syntax.h"

#include <array>

namespace ptxsim {

struct Warp;
struct Instruction;

/// One bit for each lane of a warp.
using Mask = uint32_t;
/// A row of a warp's registers. Numbers and special registers have rows too.
using Register = uint32_t;
/// Row 0 receives what is written to `_`, and means "none" as a guard.
inline constexpr Register kNoRegister = 0;

using Handler = void (*)(Warp &, const Instruction &, Mask);

/// What an instruction asks of the scheduler.
enum class Flow : uint8_t {
  Next,
  Branch,
  Exit,
  /// Waits for the lanes named by its last source.
  Collective,
  /// The same, but those lanes may be at other instructions of this kind.
  SyncWarp,
  Barrier,
  ClusterWait,
  /// A load or an atomic that a thread may spin on.
  Poll,
  /// Its handler may set `Warp::isBlocked`, and is then tried again later.
  Await,
};

/// The `Instruction::variant` of a collective that has no mask, and names all
/// lanes.
inline constexpr uint8_t kWholeWarp = 0xff;

enum class Rounding : uint8_t { Nearest, Zero, Down, Up };

struct Instruction {
  Handler run = nullptr;
  Flow flow = Flow::Next;
  /// False for the jumps that only decoding added.
  bool isCounted = true;
  /// Whether the handler itself says which results come from unwritten memory.
  bool tracksPoison = false;
  bool isGuardNegated = false;
  Register guard = kNoRegister;
  std::array<Register, 4> results{};
  std::array<Register, 12> sources{};
  uint8_t resultCount = 0;
  uint8_t sourceCount = 0;
  /// One bit for each source that is written with `!`.
  uint16_t negated = 0;
  /// The registers that a `wgmma` adds to.
  std::vector<Register> sums;

  /// The opcode's last type, and its first.
  Type type, firstType;
  Space space = Space::Generic;
  Rounding rounding = Rounding::Nearest;
  bool flushes = false;
  bool saturates = false;
  /// Whether an access is volatile or has a memory order, and so cannot race
  /// with another like it.
  bool isStrong = false;
  bool releases = false;
  /// Whether a load promises that the kernel never writes what it reads.
  bool isNonCoherent = false;
  bool copiesAsync = false;
  /// For the estimate: its issue slots, and the cycles until its results.
  uint16_t weight = 0, latency = 0;
  /// A choice among the handler's own cases.
  uint8_t variant = 0;
  /// What is added to each of its addresses.
  std::array<int64_t, 3> offsets{};
  uint32_t target = 0;
  int line = 0;
  /// In the `Module`, which outlives this.
  const std::string *opcode = nullptr;
};

struct Parameter {
  size_t offset, bytes;
};

struct Program {
  const Function *function = nullptr;
  std::vector<Instruction> code;
  Register registerCount = 1;
  std::map<uint64_t, Register> numbers;
  std::map<std::string, Register> specials;
  std::vector<Parameter> parameters;
  size_t parameterBytes = 0;
  /// Dynamic shared memory starts where this ends.
  size_t staticSharedBytes = 0;
  size_t localBytes = 0;
  /// Whether it has a `wgmma`, an mbarrier or a bulk copy.
  bool isAsynchronous = false;
};

/// Decodes a kernel, with the functions that it calls inlined. `globals` has
/// the address of each of the module's global variables.
Program decode(const Module &module, const Function &kernel,
               const std::map<std::string, uint64_t> &globals);

/// Reorders `code` so that a loop is contiguous, and every other branch goes
/// forward. Running the lanes that are furthest behind then reconverges a warp
/// where its paths join.
void layOutForConvergence(std::vector<Instruction> &code);

} // namespace ptxsim

#endif // PLUCK_LIB_SIMULATOR_PTX_PROGRAM_H
