//===- ArgMax.cpp - Top-k for k = 1 ---------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A lane reduces its scores of a tile with one instruction each, and ranks only
// that best score, at the tile's position. The block's best such rank names the
// tile that holds the answer, and the block reads that one tile again to find
// it. So the cost does not depend on the data.
//
// Shared memory: the block reduction's best rank for each warp.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Primitives/Block.h"
#include "Kernels/TopK/Segment.h"

namespace mlir::pluck::kernels {

/// The offset of the tile with the best score. The body must have a tile.
static UInt findBestTile(Kernel &k, const Segment &segment, const Tile &tile) {
  const RankCode &code = segment.getRow().getCode();
  Var<UInt> best = k.constant<UInt>(code.getRankType(), 0);
  k.loop<UInt>(
      k.warp(), segment.getTileCount(), k.threads() / kWarpSize,
      [&](const UInt &number) {
        UInt valid;
        UInt score =
            code.getBest(tile.getElements(segment.loadTile(number, valid)));
        best = max(best, segment.getRank(score, segment.getTileStart(number)));
      });
  return code.getPosition(blockReduceMax(k, best).front()) -
         segment.getPosition(k.u32(0));
}

static void emitArgMax(Kernel &k, const Segment &segment, const Tile &tile) {
  const TopKRow &row = segment.getRow();
  Var<UInt> best = k.constant<UInt>(row.getCode().getRankType(), 0);
  Var<UInt> first = k.u32(0);
  Var<UInt> count = segment.getLength();
  if (!segment.holdsRanks())
    k.when(count > 2 * tile.getElements(), [&] {
      first = findBestTile(k, segment, tile);
      count = min(count - first, tile.getElements());
      segment.forEachEdge(k.thread(), [&](const UInt &offset) {
        best = segment.loadRank(offset);
      });
    });
  forEachLoaded(
      k, count, [&](const UInt &i) { return segment.load(first + i); },
      [&](const UInt &i, const UInt &element) {
        best = max(best, segment.getRank(element, first + i));
      });
  UInt winner = blockReduceMax(k, best).front();
  k.when(k.thread() == 0, [&] {
    k.when(
        segment.isLast(), [&] { row.write(k.u32(0), winner); },
        [&] { segment.passOn(k.u32(0), winner); });
  });
  row.finishSoftmaxes(k.u32(1), (k.thread() == 0) & segment.isLast());
}

void launchArgMax(TopKProblem &problem, const Level &level) {
  Tile tile = Segment::getTile(problem, level);
  Int blocks = problem.rows * level.segments;
  Int tiles = ceilDiv(level.size, level.segments * tile.getElements());
  // Many blocks fill the chip as they are, and then a warp takes more tiles.
  Int warps = tiles / select(blocks > 4 * problem.policy.multiprocessors,
                             problem.host.i64(problem.policy.argMaxTiles), 1);
  Launch shape = {blocks, ceilPowerOfTwo(clamp(warps, 2, 16)) * kWarpSize};
  shape.maxThreads = 16 * kWarpSize;
  shape.residentThreads = 1024;
  problem.host.launch(
      level.input ? "top_1_merge" : "top_1", shape,
      [&](Kernel &k) { emitArgMax(k, Segment(problem, k, level), tile); });
}

} // namespace mlir::pluck::kernels
