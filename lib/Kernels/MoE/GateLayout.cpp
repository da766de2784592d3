//===- GateLayout.cpp - The gate's lanes and shared memory ----------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A token gets as few lanes as the policy allows, because merging the lanes'
// lists costs as much for each of them as a piece does.
//
// Shared memory, for each warp: its tokens' logits, the bias, and then each
// other part for all of its tokens in a row.
//
//===----------------------------------------------------------------------===//

#include "Kernels/MoE/GateLayout.h"

#include "Kernels/Emitters.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::pluck::kernels {

static int getBytes(Type type) {
  return static_cast<int>(type.getIntOrFloatBitWidth() / 8);
}

GateLayout::GateLayout(Host &host, MoEGateOp::Adaptor op)
    : groups(static_cast<int64_t>(op.getGroups().value_or(1))),
      keptGroups(static_cast<int64_t>(op.getKeepGroups().value_or(groups))),
      k(op.getKAttr().getInt()), leaders(op.getBias() ? 2 : 1),
      needsSum(op.getScore() == Score::Softmax &&
               (op.getBias() || !op.getRenormalize())) {
  int64_t last = cast<MemRefType>(op.getLogits().getType()).getRank() - 1;
  tokens = host.product(op.getLogits(), 0, last);
  experts = host.dim(op.getLogits(), last);
  Type element = getElementTypeOrSelf(op.getLogits());
  meritType = op.getBias() ? host.getF32Type() : element;
  groupMeritType = getSumType(meritType);
  if (keptGroups == groups)
    groups = keptGroups = 1;
  piecesInGroup = max(ceilDiv(experts / groups, kPiece), 1);
  Int pieces = piecesInGroup * groups;

  const MoEPolicy &policy = host.getPolicies().moe;
  Int wanted =
      ceilDiv(pieces * kPiece * getBytes(element), policy.gateLaneBytes);
  // Few tokens get more lanes, unless that would reorder a sum.
  if (!needsSum)
    wanted = max(wanted, policy.multiprocessors * kWarpSize / max(tokens, 1));
  lanes = min(ceilPowerOfTwo(min(wanted, pieces)), kWarpSize);

  Int perWarp = kWarpSize / lanes;
  warpBytes = getStagedBytes(perWarp * experts, getBytes(element));
  biasAt = warpBytes;
  if (op.getBias())
    warpBytes +=
        getStagedBytes(experts, getBytes(getElementTypeOrSelf(op.getBias())));
  auto addPart = [&](bool isUsed, const Int &tokenBytes) {
    Int at = warpBytes;
    if (isUsed)
      warpBytes += roundUp(perWarp * tokenBytes, kSharedUnit);
    return at;
  };
  int groupBytes = getBytes(groupMeritType);
  meritsAt = addPart(static_cast<bool>(op.getBias()), pieces * kPiece * 4);
  leadersAt = addPart(groups > 1, pieces * leaders * groupBytes);
  groupRanksAt = addPart(groups > 1, groups * 2 * groupBytes);
  keptAt = addPart(groups > 1, keptGroups * 2);
  chosenAt = addPart(true, k * 2);
  scoresAt = addPart(true, k * 4);
}

} // namespace mlir::pluck::kernels
