//===- Opcode.cpp - From an opcode to its family --------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Instructions/Instructions.h"

namespace ptxsim {

void Opcode::takeCommonModifiers(Instruction &instruction) {
  std::erase_if(modifiers, [&](std::string_view word) {
    Type type = Type::parse(word);
    if (type.kind != Type::None)
      types.push_back(type);
    return type.kind != Type::None;
  });
  if (!types.empty()) {
    instruction.firstType = types.front();
    instruction.type = types.back();
  }
  for (auto [word, space] : {std::pair{"global", Space::Global},
                             {"const", Space::Global},
                             {"shared", Space::Shared},
                             {"shared::cta", Space::Shared},
                             {"shared::cluster", Space::Shared},
                             {"local", Space::Local},
                             {"param", Space::Param},
                             {"param::entry", Space::Param},
                             {"param::func", Space::Param}})
    if (take(word))
      instruction.space = space;
  instruction.releases = takeOneOf({"release", "acq_rel", "sc"}).has_value();
  instruction.isStrong =
      instruction.releases || takeOneOf({"volatile", "relaxed", "acquire"});
  take("weak");
  takeOneOf({"cta", "gpu", "sys", "gl"});
  if (!is("barrier"))
    take("cluster");
  // Hints to the caches.
  std::erase_if(modifiers, [](std::string_view word) {
    return word.starts_with("L1::") ||
           (word.starts_with("L2::") && word != "L2::cache_hint");
  });
}

void Opcode::takeFloatModifiers(Instruction &instruction) {
  if (std::optional<uint8_t> rounding = takeOneOf({"rn", "rz", "rm", "rp"}))
    instruction.rounding = static_cast<Rounding>(*rounding);
  instruction.flushes = take("ftz");
  instruction.saturates = take("sat");
}

void runUnknown(Warp &warp, const Instruction &instruction, Mask active) {
  warp.fail(std::countr_zero(active), instruction,
            CUDA_ERROR_ILLEGAL_INSTRUCTION,
            "the simulator does not know this instruction");
}

void chooseHandler(Opcode &opcode, Instruction &instruction) {
  for (auto *decode :
       {decodeTransfer, decodeLogic, decodeConvert, decodeInteger, decodeFloat,
        decodeApproximate, decodeCollective, decodeAtomic, decodeMatrix,
        decodeMBarrier, decodeBulkCopy, decodeWarpgroup}) {
    Opcode rest = opcode;
    Instruction decoded = instruction;
    decoded.run = decode(rest, decoded);
    if (decoded.run && rest.isUsedUp()) {
      instruction = decoded;
      return;
    }
  }
  instruction.run = runUnknown;
}

} // namespace ptxsim
