//===- Choice.cpp - Chooses attention's kernels ---------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Host code that picks the kernels for each sweep over a pattern. If the type,
// the sizes and the alignment suit tensor cores, Tiles.cpp takes all rows of a
// `block(n)` pattern, and of a plain one the groups that Plan.cpp finds dense
// enough. The general kernel in Rows.cpp takes the rest, with 16-byte loads if
// the rows are aligned.
//
// Lists have a kernel of their own on tensor cores, in ListTiles.cpp. On
// sm_90a, TileWarpgroups.cpp and ListWarpgroups.cpp take attention where 64
// rows share their keys.
//
// Attention is one sweep. Its gradient is two: over the pattern for dq, and
// over the transposed pattern for dk and dv. This file only launches other
// files' kernels.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Attention/Gradient.h"
#include "Kernels/Attention/Lists.h"
#include "Kernels/Attention/Rows.h"
#include "Kernels/Attention/TileList.h"
#include "Kernels/Emitters.h"
#include "Kernels/Primitives/Warpgroup.h"

namespace mlir::pluck::kernels {

/// Whether tensor cores can take the sweep, if its rows are aligned.
static Pred suitsTiles(Host &host, const Sweep &sweep) {
  // The softmax takes the largest score before it scales them.
  double scale = sweep.op.scale.value_or(1);
  if (sweep.op.getElementType().getIntOrFloatBitWidth() != 16 ||
      scale < 1e-30 || scale > 1e30 || sweep.padsByOther())
    return host.boolean(false);
  // Their kernel numbers rows and tiles in 32 bits.
  constexpr int64_t kLimit = 1 << 29;
  Int others = sweep.merged * sweep.positions;
  Pred suits = (others > 0) & (others <= kLimit) & (sweep.rows <= kLimit) &
               (sweep.entries <= (sweep.op.block == 1 ? INT64_MAX : kLimit));
  for (const Int &width : sweep.widths)
    suits &= (width <= kMaxTileWidth) & (width % 8 == 0);
  return suits;
}

/// Calls `body` in a branch for each class of widths.
static void chooseWidths(Host &host, const Sweep &sweep,
                         function_ref<void(std::array<int64_t, 2>)> body,
                         int64_t limit = kTileSlots) {
  auto take = [&] {
    body({sweep.widths[0].known().value_or(limit),
          sweep.widths[1].known().value_or(limit)});
  };
  if (limit == kMaxTileWidth)
    return take();
  host.when(max(sweep.widths[0], sweep.widths[1]) <= limit, take,
            [&] { chooseWidths(host, sweep, body, 2 * limit); });
}

/// Launches `wgmma` if enough heads share their entries to fill `rows` rows, or
/// half as many. Else it calls `otherwise`.
static void chooseWarpgroups(const Cuts &cuts, int rows,
                             function_ref<void()> otherwise) {
  const Sweep &sweep = cuts.sweep;
  int heads = rows / cuts.getGroupRows();
  if (rows < kGroupRows || heads == 0)
    return otherwise();
  cuts.host.when(
      heads == 1 ? cuts.host.boolean(true)
                 : sweep.getHeadsWithSameEntries() % heads == 0,
      [&] {
        chooseWidths(cuts.host, sweep, [&](std::array<int64_t, 2> widths) {
          for (int64_t &width : widths)
            width = std::max<int64_t>(width, 1);
          launchWarpgroups(cuts, {widths, cuts.getGroupRows(), heads});
        });
      },
      [&] { chooseWarpgroups(cuts, rows / 2, otherwise); });
}

static void chooseTiles(const Cuts &cuts) {
  Host &host = cuts.host;
  cuts.make();
  auto withMMA = [&] {
    cuts.sweep.chooseWidth(host, {64, 128}, [&](const Sweep &sized) {
      chooseWidths(host, sized, [&](std::array<int64_t, 2> widths) {
        launchTiles(cuts, sized, widths);
      });
    });
  };
  if (!host.getChip().hasWarpgroups || cuts.sweep.isGradient())
    return withMMA();
  chooseWarpgroups(
      cuts,
      std::max(host.getPolicies().attention.tileRows, cuts.getGroupRows()),
      withMMA);
}

/// Gives whether it has made `plan`.
static Pred emitSweep(Host &host, const Sweep &sweep,
                      std::optional<TilePlan> &plan) {
  SmallVector<Value> arrays = {
      sweep.own[0],     sweep.own[1],
      sweep.other[0],   sweep.other[1],
      sweep.results[0], sweep.isGradient() ? sweep.results[1] : nullptr};
  llvm::erase(arrays, nullptr);
  Pred aligned = hasAlignedRows(host, arrays);
  Pred suits = suitsTiles(host, sweep);
  bool hasBlocks = sweep.op.block > 1;

  RowsLauncher rows(host, sweep);
  std::optional<ListPlan> lists;
  if (sweep.op.hasLists() && ListPlan::suits(sweep).known() != 0)
    lists.emplace(host, sweep);
  if (!hasBlocks && !sweep.op.hasLists() && suits.known() != 0)
    plan.emplace(host, sweep, suits);
  Pred takesTiles = plan ? plan->isMade() : suits & hasBlocks;
  Cuts cuts(host, sweep, plan ? &*plan : nullptr, takesTiles);
  auto launchRows = [&](int unitElements, const TilePlan *tiles) {
    SmallVector<int> common = {32, 64, 128};
    if (unitElements == 1 || (hasBlocks && suits.known() != 0))
      common.clear();
    sweep.chooseWidth(host, common, [&](const Sweep &sized) {
      RowsLauncher launcher = rows.withWidths(sized);
      launcher.chooseLayout(unitElements, [&](const RowLayout &layout) {
        launcher.launch(layout, tiles);
      });
    });
  };
  auto launchAligned = [&] {
    int unitElements = getWideUnitElements(sweep.op.getElementType());
    if (!plan || plan->isMade().known() == 0)
      return host.when(
          takesTiles, [&] { chooseTiles(cuts); },
          [&] { launchRows(unitElements, nullptr); });
    host.when(plan->isMade(), [&] {
      plan->make();
      chooseTiles(cuts);
    });
    launchRows(unitElements, &*plan);
  };
  auto launchUnaligned = [&] { launchRows(1, nullptr); };
  host.when(sweep.getHeads() * sweep.rows > 0, [&] {
    if (lists)
      host.when(
          aligned & ListPlan::suits(sweep), [&] { lists->launch(); },
          launchUnaligned);
    else
      host.when(aligned, launchAligned, launchUnaligned);
  });
  return takesTiles & aligned & (sweep.getHeads() * sweep.rows > 0);
}

template <typename OpTy>
static void emitForward(Host &host, DispatchOp dispatch) {
  Sweep sweep =
      Sweep::overQueries(host, AttentionOperands::of(dispatch.getAs<OpTy>()));
  llvm::copy(dispatch.getOutputs(), sweep.results.begin());
  std::optional<TilePlan> plan;
  emitSweep(host, sweep, plan);
}

template <>
void emit<SelectedAttentionOp>(Host &host, DispatchOp dispatch) {
  emitForward<SelectedAttentionOp>(host, dispatch);
}

template <>
void emit<SparseAttentionOp>(Host &host, DispatchOp dispatch) {
  emitForward<SparseAttentionOp>(host, dispatch);
}

template <>
void emit<SparseAttentionGradOp>(Host &host, DispatchOp dispatch) {
  auto op = dispatch.getAs<SparseAttentionGradOp>();
  ValueRange results = dispatch.getOutputs();
  Sweep queries = Sweep::overQueries(host, AttentionOperands::of(op));
  queries.own[1] = op.getDOut();
  queries.statistics =
      emitStatistics(host, queries.op, op.getOut(), op.getDOut(), op.getLse(),
                     op.getLseGrad());
  queries.results = {results[0], nullptr};
  std::optional<TilePlan> plan, keysPlan;
  Pred isPlanned = emitSweep(host, queries, plan);

  Sweep keys =
      emitTransposition(host, queries, plan ? &*plan : nullptr, isPlanned);
  keys.results = {results[1], results[2]};
  emitSweep(host, keys, keysPlan);
}

} // namespace mlir::pluck::kernels
