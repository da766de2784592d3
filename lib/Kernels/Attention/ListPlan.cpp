//===- ListPlan.cpp - How lists are dealt out to blocks -------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Lists are cut until the chip is full. Each part costs a state for each head,
// which is written and read again, so many wide heads get only as many parts as
// give each multiprocessor a block. The cuts depend only on the sizes.
//
// This is arithmetic on sizes, with no kernel of its own.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Attention/Lists.h"

#include "Kernels/Primitives/OnlineSoftmax.h"
#include "Kernels/Primitives/Warpgroup.h"

namespace mlir::pluck::kernels {

/// The widths that a build with dynamic sizes has kernels for.
static constexpr std::array<int64_t, 2> kWidths[] = {
    {64, 64}, {128, 128}, {256, 256}, {576, 512}, {1024, 1024}};
/// The widest heads for which `wgmma` has room in shared memory.
static constexpr std::array<int64_t, 2> kWidestLatent = kWidths[3];
/// The most columns of q and of the result that fit a warp's registers.
static constexpr int64_t kSliceColumns[] = {144, 128};
/// A part should read so many times the bytes that it adds.
static constexpr int kKeysOverStates = 6;

ListConfig::ListConfig(std::array<int64_t, 2> widths)
    : widths(widths), slices(static_cast<int>(llvm::PowerOf2Ceil(std::max(
                          llvm::divideCeil(widths[0], kSliceColumns[0]),
                          llvm::divideCeil(widths[1], kSliceColumns[1]))))) {
  for (int i : {0, 1})
    columns[i] = static_cast<int>(
        llvm::alignTo<kTileRows>(llvm::divideCeil(widths[i], slices)));
}

static Pred holds(const ListConfig &config, const Sweep &sweep) {
  return (sweep.widths[0] <= config.widths[0]) &
         (sweep.widths[1] <= config.widths[1]);
}

Pred ListPlan::suits(const Sweep &sweep) {
  return sweep.positions.builder().boolean(
             sweep.op.getElementType().getIntOrFloatBitWidth() == 16) &
         (sweep.positions <= INT32_MAX) & (sweep.widths[0] % 8 == 0) &
         (sweep.widths[1] % 8 == 0);
}

ListPlan::ListPlan(Host &host, const Sweep &sweep)
    : host(host), policy(host.getPolicies().attention), sweep(sweep),
      groupHeads(sweep.getHeadsWithSameEntries()),
      length(host.dim(sweep.columns, 3)) {
  const auto &[keyWidth, valueWidth] = sweep.widths;
  for (auto [keyLimit, valueLimit] : kWidths)
    configs.emplace_back(std::array{keyWidth.known().value_or(keyLimit),
                                    valueWidth.known().value_or(valueLimit)});
  Int slices = host.i64(1);
  for (const ListConfig &config : llvm::reverse(configs))
    slices = select(holds(config, sweep), config.slices, slices);

  Int tiles = ceilDiv(groupHeads, kTileRows);
  Int partBlocks = ceilDiv(tiles, kMostListWarps / slices);
  headTiles = ceilDiv(tiles, partBlocks);
  suitsWarpgroups =
      host.boolean(host.getChip().hasWarpgroups) & (groupHeads >= kGroupRows) &
      (keyWidth > 0) & (valueWidth > 0) & (length <= INT32_MAX) &
      (keyWidth <= kWidestLatent[0]) & (valueWidth <= kWidestLatent[1]) &
      (valueWidth <= max(keyWidth, kWidestForOneWarpgroup));
  partBlocks =
      select(suitsWarpgroups, ceilDiv(groupHeads, kGroupRows), partBlocks);
  Int rows = sweep.getHeads() * sweep.rows;
  Int uncut = max(rows / groupHeads * partBlocks, 1);

  // The plan does not see the pointers. Narrower values are mostly part of
  // their keys.
  Int keyBytes = 2 * (keyWidth + select(valueWidth < keyWidth, 0, valueWidth));
  Int stateBytes =
      min(groupHeads, headTiles * kTileRows) * (2 * keyWidth + 8 * valueWidth);
  Int wanted = min(policy.listWarps * policy.multiprocessors /
                       (slices * headTiles) / uncut,
                   length * keyBytes / max(kKeysOverStates * stateBytes, 1));
  wanted = clamp(
      max(select(suitsWarpgroups, 1, wanted), policy.multiprocessors / uncut),
      1,
      max(length /
              (policy.listMinPart * select(suitsWarpgroups, length.like(2), 1)),
          1));
  partLength = roundUp(max(ceilDiv(length, wanted), 1), kListSlots);
  parts = max(ceilDiv(length, partLength), 1);
  keys = host.scratch(
      host.getI32Type(),
      select(suitsWarpgroups, max(uncut * parts * partLength, 1), 0));

  Int states = select(parts > 1, rows * parts, 0);
  totals = host.scratch(host.getF32Type(), OnlineSoftmax::kExtraState * states);
  sums = host.scratch(host.getF32Type(), valueWidth * states);
}

void ListPlan::launch() const {
  Pred isLeft = host.boolean(true);
  for (const ListConfig &config : configs) {
    Pred takesWarpgroups = suitsWarpgroups;
    if (config.widths[0] > kWidestLatent[0] ||
        config.widths[1] > kWidestLatent[1])
      takesWarpgroups = host.boolean(false);
    else if (*llvm::max_element(config.widths) > kWidestForOneWarpgroup &&
             suitsWarpgroups.known() != 0)
      takesWarpgroups &= host.haveSameRows(sweep.other[0], sweep.other[1]) &
                         (sweep.widths[1] <= sweep.widths[0]);
    host.when(isLeft & holds(config, sweep), [&] {
      host.when(
          takesWarpgroups, [&] { launchWarpgroups(config.widths); },
          [&] { launchTiles(config); });
    });
    isLeft &= !holds(config, sweep);
  }
  if (totals)
    host.when(parts > 1, [&] { launchMerge(); });
}

} // namespace mlir::pluck::kernels
