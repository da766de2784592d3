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
// Lists have a kernel of their own on tensor cores, in ListTiles.cpp.
//
// Attention is one sweep. Its gradient is two: over the pattern for dq, and
// over the transposed pattern for dk and dv. This file only launches other
// files' kernels.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Attention/Gradient.h"
#include "Kernels/Attention/Lists.h"
#include "Kernels/Attention/Rows.h"
#include "Kernels/Attention/TileStream.h"
#include "Kernels/Emitters.h"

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

static void chooseTileWidth(Host &host, const Sweep &sweep,
                            const TilePlan *plan) {
  auto launch = [&](int64_t limit) {
    TileConfig config(host.getPolicies().attention, sweep,
                      {sweep.widths[0].known().value_or(limit),
                       sweep.widths[1].known().value_or(limit)});
    launchTiles(host, sweep, config, plan);
  };
  host.when(
      max(sweep.widths[0], sweep.widths[1]) <= kMaxTileWidth / 2,
      [&] { launch(kMaxTileWidth / 2); }, [&] { launch(kMaxTileWidth); });
}

static void chooseTiles(Host &host, const Sweep &sweep, const TilePlan *plan) {
  sweep.chooseWidth(host, {64, 128}, [&](const Sweep &sized) {
    chooseTileWidth(host, sized, plan);
  });
}

static void emitSweep(Host &host, const Sweep &sweep) {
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
  std::optional<TilePlan> plan;
  if (!hasBlocks && !sweep.op.hasLists() && suits.known() != 0)
    plan.emplace(host, sweep, suits);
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
          suits & hasBlocks, [&] { chooseTiles(host, sweep, nullptr); },
          [&] { launchRows(unitElements, nullptr); });
    host.when(plan->isMade(), [&] {
      plan->make();
      chooseTiles(host, sweep, &*plan);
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
}

template <typename OpTy>
static void emitForward(Host &host, DispatchOp dispatch) {
  Sweep sweep =
      Sweep::overQueries(host, AttentionOperands::of(dispatch.getAs<OpTy>()));
  llvm::copy(dispatch.getOutputs(), sweep.results.begin());
  emitSweep(host, sweep);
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
  emitSweep(host, queries);

  Sweep keys = emitTransposition(host, queries);
  keys.results = {results[1], results[2]};
  emitSweep(host, keys);
}

} // namespace mlir::pluck::kernels
