//===- TileStream.cpp - Feeds tiles to tensor cores -----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A block takes up to 128 own rows that have the same list: one group, of one
// head or of several that share their entries. Each warp has 16 of them in its
// registers. A tile's 64 slots are gathered one row at a time, so blocks of any
// size and the plan's scattered rows load alike. Each 8 threads copy a few
// neighbouring slots, whose columns they fetch a tile ahead.
//
// Shared memory: one or two stages. With two, one barrier for each tile says
// both that this stage is full and that the other is free.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Attention/TileStream.h"

#include "Kernels/Primitives/Warp.h"

namespace mlir::pluck::kernels {

TileConfig::TileConfig(const AttentionPolicy &policy, const Sweep &sweep,
                       std::array<int64_t, 2> widths)
    : policy(policy), rows(sweep.op.block == 1 ? kTileSlots : sweep.op.block) {
  for (int i : {0, 1})
    columns[i] = static_cast<int>(llvm::alignTo<kTileRows>(widths[i]));
  heads = std::gcd(
      static_cast<int>(sweep.getHeadsWithSameEntries().known().value_or(1) %
                       policy.tileRows),
      std::max(policy.tileRows / rows, 1));
  // Dynamic sizes take further registers. A larger block has no room for more.
  if (sweep.isTransposed && columns[0] + columns[1] > 192)
    parkedUnits = !sweep.hasKnownSizes() && getThreads() <= 128 ? 8 : 4;
}

int TileConfig::getStageOffset(int part) const {
  int slotBytes[] = {SharedMatrix::getRowBytes(columns[0]),
                     SharedMatrix::getRowBytes(columns[1]), 4, 8};
  return kTileSlots * std::accumulate(slotBytes, slotBytes + part, 0);
}

TileStream::Place TileStream::findPlace(Kernel &k, const Sweep &sweep,
                                        const TileConfig &config) {
  // Blocks go through several heads at once, group by group. Their keys then
  // stay in the cache, and a long first group starts early.
  int atOnce = config.policy.headsAtOnce;
  Division round =
      k.divide(k.block(), ceilDiv(sweep.rows, config.rows) * atOnce);
  UInt first = round.quotient * atOnce, rest = round.remainder.to(32);
  UInt count =
      min(UInt(k.arg(sweep.getHeads() / config.heads)) - first, atOnce).to(32);
  UInt inBlock =
      config.heads == 1 ? k.u32(0) : k.warp() / (config.rows / kTileRows);
  return {Int((first + (rest % count).to(64)) * config.heads + inBlock.to(64)),
          (rest / count).to<Int>(64)};
}

TileStream::TileStream(Kernel &k, const Sweep &sweep, const TileConfig &config,
                       const TilePlan *plan)
    : k(k), sweep(sweep), config(config), plan(plan),
      place(findPlace(k, sweep, config)),
      reader(k, sweep, place.head, k.getI32Type()),
      firstOwn(place.group.to(32) * config.rows +
               Int(k.warp() * kTileRows % config.rows)) {
  range = plan ? plan->getTiles(k, HeadReader::getPattern(k, sweep, place.head),
                                place.group)
               : reader.getRange(place.group);
  UInt length(range.end - range.begin);
  tiles = (plan ? length : ceilDiv(length * sweep.op.block, kTileSlots))
              .to<Int>(32);
}

void TileStream::whenMine(function_ref<void()> body) {
  if (!plan)
    return body();
  k.when(tiles > 0, body,
         [&] { k.when(k.thread() == 0, [&] { plan->noteRowsLeft(k); }); });
}

Pred TileStream::isLive(int half) const {
  Var<Pred> result = reader.keepsOwn(getOwn(half), hasOwnRow(half));
  if (plan && sweep.isTransposed)
    k.when(result, [&] {
      EntryRange entries = reader.getRange(getOwn(half));
      result = entries.begin < entries.end;
    });
  return result;
}

FactorTile TileStream::loadOwn(int array) const {
  FactorTile tile;
  Value own = sweep.own[array];
  for (int half : {0, 1})
    tile[half] = loadTileRow(
        k, [&] { return k.locateRow(k.input(own), own, getOwnRow(half)); },
        k.arg(sweep.widths[array]), config.columns[array], isLive(half));
  return tile;
}

void TileStream::storeOwn(Value result, int array, const SumTile &sums) const {
  FactorTile rounded = roundTile(sums, sweep.op.getElementType());
  for (int half : {0, 1}) {
    // Only the end applies `key_padding_mask` to an own key.
    Pred isKept = sweep.isTransposed && sweep.op.keyPaddingMask
                      ? isLive(half)
                      : k.boolean(true);
    for (UInt &pair : rounded[half])
      pair = select(isKept, pair, 0);
    k.when(hasOwnRow(half), [&] {
      storeTileRow(k, k.locateRow(k.output(result), result, getOwnRow(half)),
                   k.arg(sweep.widths[array]), rounded[half]);
    });
  }
}

int TileStream::getThreadSlots() const {
  return kTileSlots * kRowCopyLanes / config.getThreads();
}

UInt TileStream::getFirstSlot() const {
  return k.thread() / kRowCopyLanes * getThreadSlots();
}

/// The entry whose block holds this thread's slots.
Int TileStream::getEntry(const Int &tile) const {
  return range.begin +
         Int((UInt(tile).to(64) * kTileSlots + getFirstSlot().to(64)) /
             sweep.op.block);
}

UInt TileStream::fetchColumns(const Int &tile) const {
  if (!plan)
    return reader.loadColumn(getEntry(tile), getEntry(tile) < range.end);
  Buffer slots = plan->getSlots(k, range.begin) + getFirstSlot();
  return (slots + min(tile, tiles - 1) * kTileSlots)
      .asUnits(4 * getThreadSlots())
      .load();
}

SmallVector<OtherRow> TileStream::decodeSlots(const Int &tile,
                                              const UInt &columns) const {
  SmallVector<OtherRow> others;
  if (plan) {
    for (const UInt &row : unpack(columns, 32))
      others.push_back({Int(row) >= 0, Int(row), Int(row)});
  } else {
    Int column = reader.checkColumn(columns, getEntry(tile));
    Int inBlock =
        (tile * kTileSlots + Int(getFirstSlot())) & (sweep.op.block - 1);
    for (int i = 0; i < getThreadSlots(); ++i)
      others.push_back(reader.decode(column, inBlock + i));
  }
  for (OtherRow &other : others)
    other.exists = reader.keepsOther(other.position, other.exists);
  return others;
}

Buffer TileStream::getStagePart(const Int &tile, int part) const {
  return k.dynamicShared() +
         UInt(tile & (config.policy.tileStages - 1)) *
             config.getStageOffset(4) +
         config.getStageOffset(part);
}

void TileStream::startCopies(const Int &tile, const UInt &columns,
                             const Int &firstRow) const {
  SmallVector<OtherRow> others = decodeSlots(tile, columns);
  // Even a copy that reads nothing gets an address inside the array.
  auto getRow = [](const OtherRow &other) {
    return UInt(select(other.exists, other.row, 0)).to<Int>(64);
  };
  for (int array : {0, 1}) {
    SharedMatrix to = getOthers(tile, array).dropRows(getFirstSlot());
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
      UInt slot = getFirstSlot() + i;
      if (needsPositions())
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

Stage TileStream::describe(const Int &tile) const {
  Stage stage;
  for (int i : {0, 1})
    stage.others[i] = getOthers(tile, i);
  stage.positions = getStagePart(tile, 2).asUnits(4);
  stage.statistics = getStagePart(tile, 3).asUnits(8);

  Pred isWhole = k.boolean(plan || !sweep.op.attnMask);
  if (plan) {
    for (int half : {0, 1})
      stage.bits[half] = plan->getBits(
          k, range.begin + tile.to(64))[getOwn(half) & (kTileSlots - 1)];
    isWhole = (stage.bits[0] & stage.bits[1]) == -1;
  }
  if (needsPositions())
    for (const UInt &position :
         unpack(stage.positions.asUnits(8)[k.lane()], 32)) {
      isWhole &= Int(position) >= 0;
      if (!plan)
        isWhole &= reader.isInOrder(
            firstOwn + (sweep.isTransposed ? kTileRows - 1 : 0), Int(position));
    }
  stage.isPartial = isWhole.known() == 0 ? k.boolean(true) : anyLane(!isWhole);
  return stage;
}

void TileStream::run(function_ref<void(const Stage &)> body) {
  k.loop<Int>(0, k.arg(sweep.repeats), 1, [&](const Int &repeat) {
    Int firstRow = reader.getFirstOtherRow(repeat);
    Int zero = tiles.like(0);
    UInt first = fetchColumns(zero);
    Var<UInt> columns = fetchColumns(zero + 1);
    k.when(repeat > 0, [&] { k.barrier(); });
    k.when(tiles > 0, [&] { startCopies(zero, first, firstRow); });
    k.loop<Int>(0, tiles, 1, [&](const Int &tile) {
      k.awaitCopies();
      k.barrier();
      auto startNext = [&] {
        k.when(tile + 1 < tiles,
               [&] { startCopies(tile + 1, columns, firstRow); });
        columns = fetchColumns(tile + 2);
      };
      if (config.policy.tileStages > 1) {
        startNext();
        return body(describe(tile));
      }
      body(describe(tile));
      k.barrier();
      startNext();
    });
  });
}

void TileStream::mask(const Stage &stage, const UInt &firstSlot, SumTile &tile,
                      const Float &fill) const {
  std::array<Registers<Float>, 2> numbers;
  for (int half : {0, 1})
    numbers[half].insert(numbers[half].end(), tile[half].begin(),
                         tile[half].end());
  k.when(stage.isPartial, [&] {
    UInt mine = firstSlot + getTileColumn(k, 0);
    for (int pair = 0; pair < static_cast<int>(tile[0].size()) / 2; ++pair) {
      int slot = 8 * pair;
      SmallVector<UInt> positions(2, k.u32(0));
      if (needsPositions())
        positions =
            unpack((stage.positions + mine + slot).asUnits(8).load(), 32);
      for (int half : {0, 1})
        for (int i : {0, 1}) {
          Int position(positions[i]);
          Pred isKept = position >= 0;
          if (plan) {
            UInt word = unpack(stage.bits[half] >> mine.to(64), 32)[slot / 32];
            isKept &= (word & (1 << (slot % 32 + i))) != 0;
          } else {
            isKept &= reader.isInOrder(getOwn(half), position);
            isKept &= reader.isUnmasked(
                select(hasOwnRow(half), getOwn(half), 0), max(position, 0));
          }
          Var<Float> &number = numbers[half][2 * pair + i];
          number = select(isKept, number, fill);
        }
    }
  });
  for (int half : {0, 1})
    tile[half].assign(numbers[half].begin(), numbers[half].end());
}

} // namespace mlir::pluck::kernels
