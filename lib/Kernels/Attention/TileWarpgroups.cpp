//===- TileWarpgroups.cpp - Attention over tiles, with wgmma --------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The rows, the tiles, the masks and the softmax are those of the `mma` kernel
// in Tiles.cpp. Ring.cpp has the roles of the warps, and the shared memory.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Attention/Ring.h"
#include "Kernels/Attention/TileSoftmax.h"

namespace mlir::pluck::kernels {

static void consume(const TileList &list, const Ring &ring,
                    const RingConfig &config) {
  auto locate = [&](const UInt &row) {
    Int own = list.getOwn(row);
    return std::pair(list.getReader().getOwnRow(own), list.hasOwn(own));
  };
  GroupFactor queries = config.sharesQueries()
                            ? GroupFactor(ring.shareQueries(locate))
                            : GroupFactor(list.loadOwn(0));
  UInt first = list.k.u32(0);
  TileSoftmax softmax(list, config.columns[1]);
  ring.attend(queries, softmax.getSums(),
              [&](const Ring::Stage &stage, function_ref<SumTile()> await) {
                TileMask mask = list.describe(stage.tile, stage.positions,
                                              {first, kTileSlots});
                SumTile scores = await();
                softmax.prepare(scores, mask, first);
                return softmax.weigh(scores);
              });
  softmax.finish();
}

void launchWarpgroups(const Cuts &cuts, const TileShape &shape) {
  const Sweep &sweep = cuts.sweep;
  RingConfig config(cuts.host, shape.columns,
                    shape.getThreads() / kGroupThreads);
  RingSource source(cuts.host, sweep, config, /*hasRuns=*/true);
  Launch launch = config.getLaunch(shape.getBlocks(cuts));
  cuts.host.launch("attention_warpgroups", launch, [&](Kernel &k) {
    checkMasks(k, sweep, launch.blocks * launch.threads);
    TileList list(k, sweep, cuts, shape);
    auto findKeys = [&](const Int &tile, const UInt &first, int count) {
      UInt fetched = list.fetch(tile, {first, count});
      return llvm::map_to_vector(list.decode(tile, {first, count}, fetched),
                                 [](const OtherRow &key) {
                                   return select(key.exists, key.position, -1);
                                 });
    };
    list.whenMine([&] {
      Ring ring(k, config, source);
      ring.run(list.getTiles(), list.getReader(), findKeys,
               [&] { consume(list, ring, config); });
    });
  });
}

} // namespace mlir::pluck::kernels
