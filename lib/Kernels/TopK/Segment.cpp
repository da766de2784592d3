//===- Segment.cpp - The part of a row that a block selects from ----------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A long row is cut into segments, each for a block or a cluster. What they
// select lies end to end in the workspace, as the input of the next level. A
// segment finds its bounds from the block's number and the row's window.
//
// A warp reads the aligned body a tile at a time, in coalesced units of 16
// bytes, or of one score if the row is strided. The few elements on either side
// of the body get a thread each.
//
// No shared memory.
//
//===----------------------------------------------------------------------===//

#include "Kernels/TopK/Segment.h"

namespace mlir::pluck::kernels {

Tile Segment::getTile(const TopKProblem &problem, const Level &level) {
  unsigned bits = level.input ? RankCode::getRankBits(problem.element, 32)
                              : problem.elementBytes * 8;
  if (problem.isStrided && !level.input)
    return {1, 8, bits};
  int unitElements = static_cast<int>(128 / bits);
  return {unitElements, std::min(problem.policy.blockLoads, 32 / unitElements),
          bits, problem.comparesPairs && !level.input};
}

/// The length of each of `segments` segments of `total` entries. All but the
/// last have at least `keep`, so that what they select lies end to end. They
/// follow the window and not the row, so a short window costs only its own
/// length.
static UInt getSegmentLength(const UInt &total, const UInt &segments,
                             const UInt &keep) {
  return roundUp(max(ceilDiv(total, segments), max(keep, 1024)), 32);
}

/// The entries that a level selects from `total`.
static UInt getSelected(const UInt &total, const UInt &segments,
                        const UInt &keep) {
  if (segments.known() == 1)
    return total;
  UInt each = getSegmentLength(total, segments, keep);
  return select(segments == 1, total,
                total / each * keep + min(total % each, keep));
}

Segment::Segment(TopKProblem &problem, Kernel &k, const Level &level)
    : k(k), problem(problem), level(level), tile(getTile(problem, level)),
      number(k.block() >> k.arg(bitLength(UInt(level.cluster - 1)))),
      place(k.divide(number, level.segments)), row(problem, k, place.quotient) {
  UInt segments = k.arg32(level.segments);
  UInt most = k.arg32(problem.kept);
  length = row.getLength();
  for (const Int &earlier : level.earlier)
    length = getSelected(length, k.arg32(earlier), most);
  Var<UInt> first = k.u32(0), own = length;
  k.when(segments > 1, [&] {
    UInt each = getSegmentLength(length, segments, most).to(64);
    first = min(place.remainder * each, length.to(64)).to(32);
    own = min(length - first, each.to(32));
  });
  begin = first;
  length = own;
  keep = min(length, most);

  if (holdsRanks())
    elements =
        k.input(level.input) + place.quotient * UInt(k.arg(level.size)) + begin;
  UInt phase = holdsRanks()
                   ? elements.getAddress().to(32) / elements.getElementBytes()
                   : row.getPhase() + begin;
  head = min((0 - phase) % tile.unitElements, length);
  bodyUnits = (length - head) / tile.unitElements;
}

UInt Segment::load(const UInt &offset) const {
  return holdsRanks() ? elements[offset] : row.loadScore(getPosition(offset));
}

UInt Segment::getRank(const UInt &element, const UInt &offset) const {
  return holdsRanks() ? element
                      : row.getCode().getRank(element, getPosition(offset));
}

SmallVector<UInt> Segment::loadTile(const UInt &tileNumber, UInt &valid) const {
  auto loadUnit = [&](const UInt &unit, int after) {
    if (tile.unitElements == 1)
      return pack(load(unit + after));
    if (holdsRanks())
      return ((elements + head).asUnits(tile.getUnitBytes()) + unit)[after];
    return row.loadUnit(getPosition(head), tile.unitElements, unit, after);
  };
  int tileUnits = tile.units * kWarpSize;
  UInt first = tileNumber * tileUnits + k.lane();
  Registers<UInt> data(
      tile.units,
      k.constant<UInt>(getUnitType(k.getContext(), tile.getUnitBytes()), 0));
  Var<UInt> mask = k.u32(-1);
  k.when(
      tileNumber < bodyUnits / tileUnits,
      [&] {
        for (int i = 0; i < tile.units; ++i)
          data[i] = loadUnit(first, i * kWarpSize);
      },
      [&] {
        mask = 0;
        for (int i = 0; i < tile.units; ++i) {
          UInt unit = first + i * kWarpSize;
          data[i] = loadUnit(min(unit, bodyUnits - 1), 0);
          mask |= select(unit < bodyUnits, k.u32(tile.getUnitMask(i)), 0);
        }
      });
  valid = mask;
  return {data.begin(), data.end()};
}

void Segment::prefetchTile(const UInt &tileNumber) const {
  // An earlier level's ranks are there already.
  if (holdsRanks() || !row.getScores())
    return;
  int tileUnits = tile.units * kWarpSize;
  k.when(tileNumber < bodyUnits / tileUnits, [&] {
    k.prefetch((row.getScores() + getPosition(head)).asUnits(16) +
                   tileNumber * tileUnits,
               tile.getBytes());
  });
}

void Segment::forEachEdge(const UInt &thread,
                          function_ref<void(const UInt &)> body) const {
  UInt inBody = bodyUnits * tile.unitElements;
  k.when(thread < length - inBody,
         [&] { body(thread + select(thread < head, 0, inBody)); });
}

void Segment::passOn(const UInt &slot, const UInt &rank) const {
  // Without the buffer, the level is known to be the last.
  if (level.output)
    (k.output(level.output) + number * UInt(k.arg(problem.kept)))
        .store(slot, rank);
}

} // namespace mlir::pluck::kernels
