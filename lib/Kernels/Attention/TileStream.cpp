//===- TileStream.cpp - Tiles in shared memory, for mma -------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A tile's slots are gathered one row at a time. Each 8 threads copy a few
// neighbouring slots, whose columns they fetch a tile ahead.
//
// Shared memory: one or two stages. With two, one barrier for each tile says
// both that this stage is full and that the other is free. With one, attention
// loads the values while it uses the keys, and the next keys while it uses the
// values.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Attention/TileStream.h"

namespace mlir::pluck::kernels {

TileConfig::TileConfig(const Host &host, const Sweep &sweep,
                       std::array<int64_t, 2> widths)
    : TileShape(widths, sweep.op.block == 1 ? kTileSlots : sweep.op.block, 1),
      stages(host.getPolicies().attention.tileStages) {
  int mostRows = host.getPolicies().attention.tileRows;
  if (sweep.isGradient() && isWide()) {
    mostRows = kTileSlots;
    rows = std::min(rows, mostRows);
  }
  heads = std::gcd(
      static_cast<int>(sweep.getHeadsWithSameEntries().known().value_or(1) %
                       mostRows),
      std::max(mostRows / rows, 1));

  if (sweep.isGradient() && isWide())
    parkedUnits = columns[1] / kTileRows;
  // Dynamic sizes take further registers. A larger block has no room for more.
  else if (sweep.isTransposed && columns[0] + columns[1] > 192)
    parkedUnits = !sweep.hasKnownSizes() && getThreads() <= 128 ? 8 : 4;
  else if (!sweep.isGradient() && columns[0] + 2 * columns[1] > 640)
    parkedUnits = columns[0] / kTileRows / 2;
  parkedUnits = std::min(parkedUnits, columns[sweep.isGradient()] / kTileRows);
  if (getSharedBytes() > host.getChip().maxSharedBytes)
    stages = 1;
}

int TileConfig::getStageOffset(int part) const {
  int slotBytes[] = {SharedMatrix::getRowBytes(columns[0]),
                     SharedMatrix::getRowBytes(columns[1]), 4, 8};
  return kTileSlots * std::accumulate(slotBytes, slotBytes + part, 0);
}

TileStream::TileStream(const TileList &list, const TileConfig &config)
    : list(list), k(list.k), sweep(list.sweep), config(config) {
  slots.count = kTileSlots * kRowCopyLanes / config.getThreads();
  slots.first = k.thread() / kRowCopyLanes * slots.count;
}

Buffer TileStream::getStagePart(const Int &tile, int part) const {
  return k.dynamicShared() +
         UInt(tile & (config.stages - 1)) * config.getStageOffset(4) +
         config.getStageOffset(part);
}

/// The positions and the statistics go with array 0.
void TileStream::startCopies(const Int &tile, const UInt &fetched,
                             const Int &firstRow, ArrayRef<int> arrays) const {
  SmallVector<OtherRow> others = list.decode(tile, slots, fetched);
  // Even a copy that reads nothing gets an address inside the array.
  auto getRow = [](const OtherRow &other) {
    return UInt(select(other.exists, other.row, 0)).to<Int>(64);
  };
  for (int array : arrays) {
    SharedMatrix to = getOthers(tile, array).dropRows(slots.first);
    Buffer from =
        k.locateRow(k.input(sweep.other[array]), sweep.other[array], firstRow);
    Int stride = k.arg(sweep.getOtherStride(k.getHost(), array));
    for (auto [i, other] : llvm::enumerate(others))
      to.dropRows(k.u32(static_cast<int64_t>(i)))
          .startRowCopy(k, from, getRow(other) * stride,
                        k.arg32(sweep.widths[array]), other.exists);
  }
  k.when(k.boolean(arrays.front() == 0) & (k.thread() % kRowCopyLanes == 0),
         [&] {
           for (auto [i, other] : llvm::enumerate(others)) {
             UInt slot = slots.first + i;
             if (list.needsPositions())
               getStagePart(tile, 2).asUnits(4).store(
                   slot, UInt(select(other.exists, other.position, -1)));
             if (sweep.isTransposed)
               k.copyAsync(getStagePart(tile, 3).asUnits(8) + slot,
                           k.input(sweep.statistics).asUnits(8) + firstRow +
                               getRow(other),
                           other.exists);
           }
         });
}

void TileStream::run(function_ref<void(const Stage &)> body) const {
  const Int &tiles = list.getTiles();
  bool alternates = config.stages == 1 && !sweep.isGradient();
  SmallVector<int> firstArrays = {0, 1};
  firstArrays.pop_back_n(alternates);
  auto meet = [&] {
    k.awaitCopies();
    k.barrier();
  };
  k.loop<Int>(0, k.arg(sweep.repeats), 1, [&](const Int &repeat) {
    Int firstRow = list.getReader().getFirstOtherRow(repeat);
    Int zero = tiles.like(0);
    Var<UInt> current = list.fetch(zero, slots);
    Var<UInt> next = list.fetch(zero + 1, slots);
    k.when(repeat > 0, [&] { k.barrier(); });
    k.when(tiles > 0,
           [&] { startCopies(zero, current, firstRow, firstArrays); });
    k.loop<Int>(0, tiles, 1, [&](const Int &tile) {
      auto startNext = [&] {
        k.when(tile + 1 < tiles,
               [&] { startCopies(tile + 1, next, firstRow, firstArrays); });
        if (alternates)
          current = next;
        next = list.fetch(tile + 2, slots);
      };
      auto turnToValues = [&] {
        if (!alternates)
          return;
        meet();
        startNext();
      };
      meet();
      if (config.stages > 1)
        startNext();
      if (alternates)
        startCopies(tile, current, firstRow, 1);
      body({{getOthers(tile, 0), getOthers(tile, 1)},
            getStagePart(tile, 3).asUnits(8),
            list.describe(tile, getStagePart(tile, 2).asUnits(4)),
            turnToValues});
      if (config.stages == 1 && !alternates) {
        k.barrier();
        startNext();
      }
    });
  });
}

} // namespace mlir::pluck::kernels
