//===- TopKPolicy.cpp - The keys of top-k's policy ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// What each member means, and the values that it may take.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Tuning/TopKPolicy.h"

namespace mlir::pluck::kernels {

void addTunables(TunableList &list, TopKPolicy &policy) {
  list.add("team_threads",
           {&policy.teamThreads,
            {64, 128, 256},
            "The threads in a block of short rows, where a team takes a row"});
  list.add("team_units",
           {&policy.teamUnits,
            {8, 12, 16, 24},
            "The most loads of 16 bytes for each thread of a team"});
  list.add("team_row_bytes",
           {&policy.teamRowBytes,
            {16384, 32768, 65536},
            "The longest row that a team takes, in bytes. "
            "For a large k it is twice as long, and for a large batch half"});
  list.add("warp_threads",
           {&policy.warpThreads,
            {32, 64, 128},
            "The threads in a block, where a warp takes a row"});
  list.add("warp_items",
           {&policy.warpItems,
            {8, 16, 32},
            "The most scores in a lane, where a warp takes a row. A "
            "longer row gets a block"});
  list.add("block_threads",
           {&policy.blockThreads,
            {128, 256, 512},
            "The most threads in a block that takes a row or a part of one"});
  list.add("block_items",
           {&policy.blockItems,
            {32, 64, 128, 256, 512},
            "The scores for each thread of such a block, when blocks "
            "fill the chip"});
  list.add("block_loads", {&policy.blockLoads,
                           {1, 2, 4},
                           "The most loads of 16 bytes that a thread of such a "
                           "block has in flight"});
  list.add("block_prefetches",
           {&policy.blockPrefetches,
            {0, 1, 2, 4},
            "The tiles for each warp that such a block asks for in the cache "
            "while it sorts its sample, from sm_90 on"});
  list.add("resident_threads",
           {&policy.residentThreads,
            {512, 1024, 1536},
            "The threads of such blocks that must fit a "
            "multiprocessor, which limits their registers"});
  list.add("split_blocks",
           {&policy.splitBlocks,
            {1, 2, 4},
            "Rows are split until there are this many blocks for "
            "each multiprocessor"});
  list.add("min_part", {&policy.minPart,
                        {2048, 4096, 8192, 16384, 32768},
                        "The fewest scores in a part of a split row"});
  list.add("max_cluster",
           {&policy.maxCluster,
            {1, 2, 4, 8},
            "The most blocks in a cluster, on a chip that has clusters"});
  list.add("cluster_part",
           {&policy.clusterPart,
            {8192, 16384, 65536, 262144},
            "The most scores for each block of a cluster. A longer "
            "row takes further launches"});
  list.add("arg_max_tiles",
           {&policy.argMaxTiles,
            {2, 8, 32},
            "The tiles for each warp where k is 1, when blocks fill the chip"});
  list.add("sample_threads",
           {&policy.sampleThreads,
            {128, 256, 384},
            "The most threads in a block that samples a token from a row"});
  list.add(
      "large_threads",
      {&policy.largeThreads,
       {256, 512, 1024},
       "The threads in a block, where the k best do not fit shared memory"});
  list.add("large_min_part", {&policy.largeMinPart,
                              {4096, 16384, 65536},
                              "The fewest scores for each such block"});
}

} // namespace mlir::pluck::kernels
