//===- AttentionPolicy.cpp - The keys of attention's policy ---------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// What each member means, and the values that it may take.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Tuning/AttentionPolicy.h"

namespace mlir::pluck::kernels {

void addTunables(TunableList &list, AttentionPolicy &policy) {
  addSortTunables(list, policy);
  list.add("row_threads",
           {&policy.rowThreads,
            {64, 128, 256},
            "The threads in a block of the kernel without tensor cores"});
  list.add("row_loads",
           {&policy.rowLoads,
            {1, 2},
            "The entries that a group of lanes has in flight in that kernel"});
  list.add("row_blocks",
           {&policy.rowBlocks,
            {8, 16, 32, 64},
            "The most blocks of that kernel, for each multiprocessor"});
  list.add("short_row",
           {&policy.shortRow,
            {8, 32, 128},
            "Where rows have fewer entries than this on average, each "
            "gets one group of lanes"});
  list.add("min_window", {&policy.minWindow,
                          {64, 128, 512},
                          "The fewest entries in a part of a long row"});
  list.add("tile_entries",
           {&policy.tileEntries,
            {96, 192, 384},
            "The mean entries in a tile of 64 x 64 from which a "
            "pattern runs on tensor cores"});
  list.add("tile_rows",
           {&policy.tileRows,
            {64, 128},
            "The most rows in a block on tensor cores, where several "
            "heads can share one"});
  list.add("tile_stages",
           {&policy.tileStages,
            {1, 2},
            "The tiles that such a block has room for. With 1, it "
            "takes half a tile at a time"});
  list.add("heads_at_once",
           {&policy.headsAtOnce,
            {1, 4, 16, 64},
            "The heads whose blocks on tensor cores are interleaved"});
  list.add("cut_load",
           {&policy.cutLoad,
            {1, 8, 64},
            "Long rows of tiles are cut, unless each multiprocessor has this "
            "many times the work of the longest that there can be"});
  list.add("ring_stages",
           {&policy.ringStages,
            {2, 3, 4},
            "The most tiles that a block has room for on sm_90a"});
  list.add(
      "take_turns",
      {&policy.takeTurns,
       {0, 1},
       "Whether such a block's two warpgroups take turns at the tensor cores"});
  list.add("list_stages",
           {&policy.listStages,
            {1, 2, 3, 4},
            "The most tiles of 16 selected keys that a block has room for"});
  list.add("list_warps", {&policy.listWarps,
                          {4, 8, 16, 32},
                          "Lists of keys are split until there are this many "
                          "warps for each multiprocessor"});
  list.add("list_min_part", {&policy.listMinPart,
                             {32, 64, 128, 256},
                             "The fewest entries in a part of such a list"});
}

} // namespace mlir::pluck::kernels
