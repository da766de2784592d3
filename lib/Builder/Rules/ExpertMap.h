//===- ExpertMap.h - Where a choice of a dispatch goes --------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_BUILDER_RULES_EXPERTMAP_H
#define PLUCK_LIB_BUILDER_RULES_EXPERTMAP_H

#include "Builder/Builder.h"
#include "pluck/Dialect/Pluck/IR/MoEOps.h"

namespace mlir::pluck::kernels {

/// The expert of a dispatch that a choice goes to, or `experts` if it is
/// dropped. `readMap` is null without an `expert_map`. `report` gets the
/// arguments of `reportFault`.
inline Int findLocalExpert(
    const Int &position, const Int &chosen, int64_t experts, const Int &mapSize,
    function_ref<Int(const Int &)> readMap,
    function_ref<void(const Pred &, int, const Int &, const Int &)> report) {
  Var<Int> local = chosen;
  auto check = [&](int kind, const Int &at, const Int &limit) {
    report((local < -1) | (local >= limit), kind, at, local);
  };
  check(MoEDispatchOp::BadExpert, position, readMap ? mapSize : experts);
  if (readMap)
    chosen.builder().when(
        UInt(chosen) < UInt(mapSize),
        [&] {
          local = readMap(chosen);
          check(MoEDispatchOp::BadLocalExpert, chosen, experts);
        },
        [&] { local = -1; });
  return Int(min(UInt(local), experts));
}

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_BUILDER_RULES_EXPERTMAP_H
