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
// Shared memory: two stages, or one whose halves take their place. One barrier
// then says both that this one is full and that the other is free.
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
  // Half a tile at a time needs fewer registers too.
  if (columns[1] > 192 || getSharedBytes() > host.getChip().maxSharedBytes)
    stages = 1;
}

int TileConfig::getStageOffset(int part) const {
  int slotBytes[] = {SharedMatrix::getRowBytes(columns[0]),
                     SharedMatrix::getRowBytes(columns[1]), 4, 8};
  return kTileSlots * std::accumulate(slotBytes, slotBytes + part, 0);
}

TileStream::TileStream(const TileList &list, const TileConfig &config)
    : list(list), k(list.k), sweep(list.sweep), config(config) {}

TileList::Slots TileStream::getSlots() const {
  int count = kTileSlots * kRowCopyLanes / config.getThreads();
  return {k.thread() / kRowCopyLanes * count, count};
}

Buffer TileStream::getStagePart(const Int &tile, int part) const {
  return k.dynamicShared() +
         UInt(tile & (config.stages - 1)) * config.getStageOffset(4) +
         config.getStageOffset(part);
}

void TileStream::startCopies(const Int &tile, const UInt &fetched,
                             const Int &firstRow) const {
  TileList::Slots slots = getSlots();
  SmallVector<OtherRow> others = list.decode(tile, slots, fetched);
  // Even a copy that reads nothing gets an address inside the array.
  auto getRow = [](const OtherRow &other) {
    return UInt(select(other.exists, other.row, 0)).to<Int>(64);
  };
  for (int array : {0, 1}) {
    SharedMatrix to = getOthers(tile, array).dropRows(slots.first);
    Buffer from =
        k.locateRow(k.input(sweep.other[array]), sweep.other[array], firstRow);
    Int stride = k.arg(sweep.getOtherStride(k.getHost(), array));
    for (auto [i, other] : llvm::enumerate(others))
      to.dropRows(k.u32(static_cast<int64_t>(i)))
          .startRowCopy(k, from, getRow(other) * stride,
                        k.arg32(sweep.widths[array]), other.exists);
  }
  k.when(k.thread() % kRowCopyLanes == 0, [&] {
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
  // A step takes one part of a tile.
  int parts = 2 / config.stages, partSlots = kTileSlots / parts;
  UInt steps = UInt(list.getTiles()) * parts;
  k.loop<Int>(0, k.arg(sweep.repeats), 1, [&](const Int &repeat) {
    Int firstRow = list.getReader().getFirstOtherRow(repeat);
    Var<UInt> fetched = list.fetch(Int(k.u32(0)), getSlots());
    auto start = [&](const UInt &step) {
      Int tile(step / parts);
      list.sparingRegisters([&] {
        k.when(parts == 1 ? k.boolean(true)
                          : getSlots().first / partSlots == step % parts,
               [&] {
                 k.when(step < steps,
                        [&] { startCopies(tile, fetched, firstRow); });
                 fetched = list.fetch(tile + 1, getSlots());
               });
      });
    };
    k.when(repeat > 0, [&] { k.barrier(); });
    start(k.u32(0));
    k.loop<UInt>(0, steps, 1, [&](const UInt &step) {
      k.awaitCopies();
      k.barrier();
      start(step + 1);
      Int tile(step / parts);
      TileList::Slots slots = {parts == 1 ? k.u32(0) : step % parts * partSlots,
                               partSlots};
      body({{getOthers(tile, 0), getOthers(tile, 1)},
            getStagePart(tile, 3).asUnits(8),
            list.describe(tile, getStagePart(tile, 2).asUnits(4), slots),
            slots});
    });
  });
}

} // namespace mlir::pluck::kernels
