//===- TileList.cpp - A block's rows, and its tiles -----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A block takes up to 128 own rows that have the same list: one group, of one
// head or of several that share their entries. Each warp has 16 of them. A tile
// has 64 *slots* for other rows, so blocks of any size and the plan's scattered
// rows look alike.
//
// No shared memory.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Attention/TileList.h"
#include "Kernels/Primitives/Warp.h"

namespace mlir::pluck::kernels {

TileList::Place TileList::findPlace(Kernel &k, const Cuts &cuts,
                                    const TileShape &shape, const UInt &block) {
  // Blocks go through several heads at once, item by item. Their keys then stay
  // in the cache, and a long first item starts early.
  int atOnce = k.getHost().getPolicies().attention.headsAtOnce;
  Division round = k.divide(block, shape.getHeadBlocks(cuts) * atOnce);
  UInt first = round.quotient * atOnce, rest = round.remainder.to(32);
  UInt count =
      min(UInt(k.arg(cuts.sweep.getHeads() / shape.heads)) - first, atOnce)
          .to(32);
  UInt inBlock = shape.heads == 1
                     ? k.u32(0)
                     : k.warp() / (shape.rows / kTileRows) % shape.heads;
  int parts = cuts.getGroupRows() / shape.rows;
  return {Int((first + (rest % count).to(64)) * shape.heads + inBlock.to(64)),
          (rest / count / parts).to<Int>(64), Int(rest / count % parts)};
}

TileList::TileList(Kernel &k, const Sweep &sweep, const Cuts &cuts,
                   const TileShape &shape, const UInt &block)
    : k(k), sweep(sweep), cuts(cuts), shape(shape), plan(cuts.plan),
      place(findPlace(k, cuts, shape, block)),
      reader(k, sweep, place.head, k.getI32Type()) {
  Int pattern = HeadReader::getPattern(k, sweep, place.head);
  piece = cuts.getPiece(k, pattern, place.item);
  firstOwn = piece.group.to(32) * cuts.getGroupRows() +
             place.part * shape.rows + Int(k.warp() * kTileRows % shape.rows);
  range = cuts.getRange(k, pattern, piece);
  UInt length(range.end - range.begin);
  tiles = (plan ? length : ceilDiv(length * sweep.op.block, kTileSlots))
              .to<Int>(32);
}

void TileList::atEnd(function_ref<void(const TileList &)> body) const {
  if (!shape.isTight(sweep))
    return body(*this);
  k.withoutHoisting(
      [&] { body(TileList(k, sweep, cuts, shape, hideBlock(k))); });
}

void TileList::whenMine(function_ref<void()> body) const {
  k.when(piece.count > 0, [&] {
    k.when(plan ? tiles > 0 : k.boolean(true), body,
           [&] { k.when(k.thread() == 0, [&] { plan->noteRowsLeft(k); }); });
  });
}

Pred TileList::isLive(int half) const {
  Var<Pred> result = reader.keepsOwn(getOwn(half), hasOwnRow(half));
  if (plan && sweep.isTransposed)
    k.when(result, [&] {
      EntryRange entries = reader.getRange(getOwn(half));
      result = entries.begin < entries.end;
    });
  return result;
}

FactorTile TileList::loadOwn(int array) const {
  FactorTile tile;
  Value own = sweep.own[array];
  for (int half : {0, 1})
    tile[half] = loadTileRow(
        k, [&] { return k.locateRow(k.input(own), own, getOwnRow(half)); },
        k.arg(sweep.widths[array]), shape.columns[array], isLive(half));
  return tile;
}

void TileList::storeOwn(Value result, int array, const SumTile &sums) const {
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

/// The entry whose block holds a slot.
Int TileList::getEntry(const Int &tile, const UInt &slot) const {
  return range.begin +
         Int((UInt(tile).to(64) * kTileSlots + slot.to(64)) / sweep.op.block);
}

UInt TileList::fetch(const Int &tile, const Slots &slots) const {
  if (plan)
    return (plan->getSlots(k, range.begin) + slots.first +
            min(tile, tiles - 1) * kTileSlots)
        .asUnits(4 * slots.count)
        .load();
  Int entry = getEntry(tile, slots.first);
  return reader.loadColumn(entry, entry < range.end);
}

SmallVector<OtherRow> TileList::decode(const Int &tile, const Slots &slots,
                                       const UInt &fetched) const {
  SmallVector<OtherRow> others;
  if (plan) {
    for (const UInt &row : unpack(fetched, 32))
      others.push_back({Int(row) >= 0, Int(row), Int(row)});
  } else {
    Int column = reader.checkColumn(fetched, getEntry(tile, slots.first));
    Int inBlock = (tile * kTileSlots + Int(slots.first)) & (sweep.op.block - 1);
    for (int i = 0; i < slots.count; ++i)
      others.push_back(reader.decode(column, inBlock + i));
  }
  for (OtherRow &other : others)
    other.exists = reader.keepsOther(other.position, other.exists);
  return others;
}

TileMask TileList::describe(const Int &tile, const Buffer &positions,
                            const Slots &slots) const {
  TileMask stage = {positions};
  Pred isWhole = k.boolean(plan || !sweep.op.attnMask);
  if (plan) {
    for (int half : {0, 1})
      stage.bits[half] = plan->getBits(
          k, range.begin + tile.to(64))[getOwn(half) & (kTileSlots - 1)];
    isWhole = (stage.bits[0] & stage.bits[1]) == -1;
  }
  if (needsPositions())
    for (const UInt &position : unpack(
             (positions + slots.first).asUnits(8)[k.lane() % (slots.count / 2)],
             32)) {
      isWhole &= Int(position) >= 0;
      if (!plan)
        isWhole &= reader.isInOrder(
            firstOwn + (sweep.isTransposed ? kTileRows - 1 : 0), Int(position));
    }
  stage.isPartial = isWhole.known() == 0 ? k.boolean(true) : anyLane(!isWhole);
  return stage;
}

/// `attn_mask`, as 4 bits for each of this lane's pairs of slots. With all
/// loads in flight at once, ptxas would spill.
UInt TileList::readMask(const Buffer &positions, size_t pairs) const {
  Var<UInt> bits = k.u32(0);
  k.loop<UInt>(
      0, k.u32(static_cast<int64_t>(pairs)), 2, [&](const UInt &first) {
        UInt some = k.u32(0);
        for (int pair : {0, 1})
          for (auto [i, position] : llvm::enumerate(unpack(
                   (positions + 8 * (first + pair)).asUnits(8).load(), 32)))
            for (int half : {0, 1})
              some |= reader
                          .isUnmasked(select(hasOwnRow(half), getOwn(half), 0),
                                      max(Int(position), 0))
                          .to<UInt>(32)
                      << (4 * pair + 2 * half + static_cast<int>(i));
        bits |= some << 4 * first;
      });
  return bits;
}

void TileList::mask(const TileMask &stage, const UInt &firstSlot, SumTile &tile,
                    const Float &fill) const {
  std::array<Registers<Float>, 2> numbers;
  for (int half : {0, 1})
    numbers[half].insert(numbers[half].end(), tile[half].begin(),
                         tile[half].end());
  auto maskAll = [&] {
    UInt mine = firstSlot + getTileColumn(k, 0);
    UInt unmasked = plan || !sweep.op.attnMask
                        ? k.u32(-1)
                        : readMask(stage.positions + mine, tile[0].size() / 2);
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
            isKept &= (unmasked & (1 << (4 * pair + 2 * half + i))) != 0;
          }
          Var<Float> &number = numbers[half][2 * pair + i];
          number = select(isKept, number, fill);
        }
    }
  };
  k.when(stage.isPartial, [&] { sparingRegisters(maskAll); });
  for (int half : {0, 1})
    tile[half].assign(numbers[half].begin(), numbers[half].end());
}

} // namespace mlir::pluck::kernels
