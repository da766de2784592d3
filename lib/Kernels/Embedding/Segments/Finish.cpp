//===- Finish.cpp - The second kernel of a segmented sum ------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Every warp takes a share of two jobs. To *merge*, each group of its lanes
// takes a few columns of one of several neighbouring pieces. A scan sums each
// run of tails, and a head then completes its segment. The order of the sums
// depends only on where the pieces are cut. To *fill*, the warp takes a stretch
// of segments, and clears each run of empty ones. Where they are not just
// zeros, a group of lanes writes each.
//
// No shared memory.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Embedding/Segments/Pieces.h"
#include "Kernels/Primitives/RowCopy.h"

namespace mlir::pluck::kernels {

/// From so many pieces on, a run of tails may be long. A warp then takes more
/// pieces at a time, and fewer columns of each.
static constexpr int kManyPieces = 2048;

namespace {
/// The head or the tail of a lane's piece.
struct Partial {
  Int segment, count;
  SmallVector<UInt> states;
};

class Merge {
public:
  /// `layout` has the lanes of a piece.
  Merge(Kernel &k, const Pieces &pieces, const RowLayout &layout,
        const Int &columnGroup)
      : k(k), pieces(pieces), reduction(pieces.reduction), lanes(k, layout),
        atOnce(k.arg(kWarpSize / layout.lanes)),
        slab(lanes, k.arg(pieces.width), columnGroup),
        stateSlab(pieces.getStateSlab(k, slab)),
        inFlight(layout.unitElements == 1 ? 2 : 4),
        states(layout.laneElements, reduction.getIdentity(pieces.host, k)),
        count(k.i64(0)) {}

  void emit(const Int &firstPiece);

private:
  Int getOwnPiece(const Int &first) const {
    return first + (k.lane() * atOnce.to<UInt>(32) / kWarpSize).to<Int>(64);
  }
  Partial load(const Int &piece, Pieces::Part part,
               const Int &lowest = 0) const;
  SmallVector<UInt> loadRecord(const Int &piece, Pieces::Part part) const {
    return unpack(pieces.getRecord(k.input(pieces.records), piece, part).load(),
                  64);
  }
  /// A tail that is known to be there.
  Partial loadKnown(const Int &piece) const {
    Int rows = reduction.needsCount() ? Int(loadRecord(piece, Pieces::Tail)[1])
                                      : Int();
    return {{},
            rows,
            stateSlab.loadBits(k.input(pieces.states),
                               2 * piece + static_cast<int>(Pieces::Tail),
                               k.boolean(true))};
  }
  void addIf(const Pred &wanted, const Partial &other);
  void addLane(const UInt &source, const Pred &wanted);
  void addEarlierTails(const Int &firstPiece, const Int &segment);

  Kernel &k;
  const Pieces &pieces;
  const Reduction &reduction;
  RowLanes lanes;
  /// The pieces of the warp.
  Int atOnce;
  Slab slab, stateSlab;
  /// The tails that a lane loads together.
  int inFlight;
  Registers<UInt> states;
  Var<Int> count;
};
} // namespace

/// A piece that does not exist has the segment -1. One below `lowest` has no
/// states.
Partial Merge::load(const Int &piece, Pieces::Part part,
                    const Int &lowest) const {
  Pred exists = UInt(piece) < UInt(k.arg(pieces.count));
  SmallVector<UInt> record = unpack(
      pieces.getRecord(k.input(pieces.records), piece, part).loadIf(exists),
      64);
  Int segment = select(exists, Int(record[0]), -1);
  return {segment, Int(record[1]),
          stateSlab.loadBits(k.input(pieces.states),
                             2 * piece + static_cast<int>(part),
                             segment >= lowest)};
}

void Merge::addIf(const Pred &wanted, const Partial &other) {
  k.when(wanted, [&] {
    for (auto [state, more] : llvm::zip(states, other.states))
      state = reduction.combine(more, state);
    if (reduction.needsCount())
      count += other.count;
  });
}

void Merge::addLane(const UInt &source, const Pred &wanted) {
  Partial other;
  if (reduction.needsCount())
    other.count = Int(shuffle(UInt(count), source));
  for (const UInt &state : states)
    other.states.push_back(shuffle(state, source));
  addIf(wanted, other);
}

/// Gives the first piece the tails of `segment` before those that the warp
/// holds.
void Merge::addEarlierTails(const Int &firstPiece, const Int &segment) {
  Var<Int> piece = getOwnPiece(firstPiece - 1 - atOnce);
  Var<Pred> anyEarlier = k.boolean(false);
  // While a far piece is still of the segment, all nearer ones are too.
  auto isLong = [&] {
    Int far = piece - (inFlight - 1) * atOnce;
    return !anyLane((Int(loadRecord(max(far, 0), Pieces::Tail)[0]) != segment) |
                    (far < 0));
  };
  k.whileLoop(isLong, [&] {
    SmallVector<Partial, 4> tails;
    for (int i = 0; i < inFlight; ++i)
      tails.push_back(loadKnown(piece - i * atOnce));
    for (const Partial &tail : tails)
      addIf(k.boolean(true), tail);
    anyEarlier = k.boolean(true);
    piece -= inFlight * atOnce;
  });
  k.repeat([&] {
    Partial tail = load(piece, Pieces::Tail, segment);
    addIf(tail.segment == segment, tail);
    UInt votes = ballot(tail.segment == segment);
    anyEarlier |= votes != 0;
    piece -= atOnce;
    return votes == -1;
  });
  k.when(anyEarlier, [&] {
    forEachPartner(k, atOnce.to<UInt>(32), [&](const UInt &mask) {
      addLane(k.lane() ^ (mask * lanes.getCount()), k.boolean(true));
    });
    for (Var<UInt> &state : states)
      state = select(k.lane() < lanes.getCount(), state,
                     reduction.getIdentity(pieces.host, k));
    count = select(k.lane() < lanes.getCount(), count, 0);
  });
}

void Merge::emit(const Int &firstPiece) {
  Int piece = getOwnPiece(firstPiece);
  Partial head = load(piece, Pieces::Head);
  Partial tail = load(piece - 1, Pieces::Tail);
  Int continued(shuffle(UInt(tail.segment), 0));
  k.when(anyLane((continued >= 0) & (head.segment == continued)),
         [&] { addEarlierTails(firstPiece, continued); });
  addIf(tail.segment >= 0, tail);

  Var<UInt> distance = lanes.getCount();
  k.repeat([&] {
    Int earlier(shuffle(UInt(tail.segment), k.lane() - distance));
    Pred isSame =
        (k.lane() >= distance) & (earlier == tail.segment) & (earlier >= 0);
    Pred anySame = anyLane(isSame);
    k.when(anySame, [&] { addLane(k.lane() - distance, isSame); });
    distance *= 2;
    return anySame;
  });
  k.when(head.segment >= 0, [&] {
    addIf(k.boolean(true), head);
    reduction.write(pieces.host, k, slab, head.segment,
                    SmallVector<UInt>(states.begin(), states.end()), count);
  });
}

/// Writes a segment from its own range of entries, which is mostly empty.
static void writeAlone(Kernel &k, const Pieces &pieces, const Slab &slab,
                       const Int &segment) {
  const Reduction &reduction = pieces.reduction;
  Registers<UInt> states(slab.getLanes().getZeros().size(),
                         reduction.getIdentity(pieces.host, k));
  Var<Int> count = k.i64(0);
  EntryRange range = pieces.segments.getRange(k, segment);
  k.loop<Int>(range.begin, range.end, 1, [&](const Int &i) {
    SegmentEntry entry = pieces.segments.readEntry(k, i);
    if (reduction.needsPosition())
      entry.position =
          entry.position.to(pieces.host.getCountType(reduction.positions));
    k.when(entry.row >= 0, [&] {
      reduction.add(
          pieces.host, k, slab,
          slab.in(reduction.source)
              .loadUnits(k.input(reduction.source), entry.row, k.boolean(true)),
          entry, states);
      count += 1;
    });
  });
  reduction.write(pieces.host, k, slab, segment,
                  SmallVector<UInt>(states.begin(), states.end()), count);
}

/// Clears the rows from `first` on whose bits are set in `rows`.
static void clearRuns(Kernel &k, Value result, const Int &first,
                      const UInt &rows) {
  Var<UInt> ends = rows & ~(rows >> 1), starts = rows & ~(rows << 1);
  k.whileLoop([&] { return ends != 0; },
              [&] {
                UInt last = k.findHighestBit(ends),
                     start = k.findHighestBit(starts);
                ends = ends ^ (1 << last);
                starts = starts ^ (1 << start);
                warpClearRows(k, result, first + start.to<Int>(64),
                              (last - start + 1).to<Int>(64));
              });
}

/// The warp takes the segments in `range`. With `takesAll` it writes all of
/// them.
static void fill(Kernel &k, const Pieces &pieces, const RowLayout &layout,
                 const EntryRange &range, const Pred &takesAll) {
  const Reduction &reduction = pieces.reduction;
  bool areZeros = !reduction.fused && reduction.kind != Reduction::ArgMax &&
                  pieces.host.getViewLayout(reduction.result).empty();
  RowLanes lanes(k, layout);
  UInt groups = k.arg32(kWarpSize / layout.lanes);
  k.loop<Int>(range.begin, range.end, kWarpSize, [&](const Int &first) {
    Int mine = first + k.lane().to<Int>(64);
    Var<Pred> isLeft = mine < range.end;
    k.when(isLeft & !takesAll,
           [&] { isLeft = pieces.segments.isEmpty(k, mine); });
    UInt left = ballot(isLeft);
    auto writeEach = [&] {
      k.loop<UInt>(k.lane() * groups / kWarpSize, bitLength(left), groups,
                   [&](const UInt &i) {
                     k.when((left >> i & 1) != 0, [&] {
                       Slab::forEach(
                           lanes, k.arg(pieces.width), [&](const Slab &slab) {
                             writeAlone(k, pieces, slab, first + i.to<Int>(64));
                           });
                     });
                   });
    };
    k.when(
        k.boolean(areZeros) & !takesAll,
        [&] { clearRuns(k, reduction.result, first, left); }, writeEach);
  });
}

void Pieces::launchFinish(const Twine &name, const RowLayout &layout) const {
  RowLayout merging = layout;
  if (!reduction.isRowWise())
    merging.lanes = select(count > kManyPieces, 2, min(layout.lanes, 8));
  Int atOnce = kWarpSize / merging.lanes;
  Int columnGroups = ceilDiv(width, merging.lanes * layout.laneElements);
  Int merges =
      segments.length
          ? host.i64(0)
          : select(count > 1, ceilDiv(count, atOnce) * columnGroups, 0);
  Int fills = select(segments.writesEmpty, segments.segments, 0);
  Int fillers = ceilDiv(min(fills, 1 << 30) * min(slabs, 8) * layout.lanes,
                        8 * kWarpSize);
  int warps = policy.sumThreads / kWarpSize;
  Int blocks =
      ceilDiv(min(max(merges, fillers), 64 * policy.multiprocessors), warps);
  Launch shape = {blocks, policy.sumThreads};
  shape.residentThreads = 512;
  host.launch(name, shape, [&](Kernel &k) {
    // A block's warps are far apart, which spreads a stretch of costly work.
    Int warp = k.warp().to<Int>(64) * k.arg(blocks) + Int(k.block());
    Pred overlap = k.boolean(false), hasEmpty = k.boolean(true);
    if (segments.areRanges && findings) {
      Var<UInt> found = k.u32(0);
      k.loop<Int>(k.lane().to<Int>(64), k.arg(checkers), kWarpSize,
                  [&](const Int &i) { found |= k.input(findings)[i]; });
      overlap = anyLane((found & Segments::kOverlap) != 0);
      hasEmpty = anyLane(found != 0);
    }
    if (!segments.length)
      k.loop<Int>(warp, select(overlap, 0, k.arg(merges)),
                  k.arg(blocks * warps), [&](const Int &task) {
                    Division at = k.divide(UInt(task), columnGroups);
                    Merge(k, *this, merging, Int(at.remainder))
                        .emit(Int(at.quotient) * k.arg(atOnce));
                  });
    if (fills.known() == 0)
      return;
    Int share = k.arg(ceilDiv(fills, max(blocks, 1) * warps));
    k.when(hasEmpty, [&] {
      fill(k, *this, layout,
           {warp * share, min((warp + 1) * share, k.arg(fills))}, overlap);
    });
  });
}

} // namespace mlir::pluck::kernels
