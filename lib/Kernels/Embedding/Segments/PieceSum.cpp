//===- PieceSum.cpp - The first kernel of a segmented sum -----------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A block looks up the entries of its piece. Each group of lanes then loads the
// rows of its strip a batch at a time, and adds them in order. Aligned rows go
// to registers, and a batch in which every entry has a row of one segment runs
// without further branches. Misaligned rows pass through shared memory, both
// ways.
//
// A strip's part of a segment that began before it is left in shared memory.
// The group in whose strip the segment began adds those parts, in order. A few
// further blocks check the segments.
//
// Shared memory: the entries, a part and its count for each strip, and for
// misaligned rows a batch of slots and one more for each group.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Embedding/Segments/EntryTable.h"
#include "Kernels/Primitives/Spans.h"

namespace mlir::pluck::kernels {

static int getBatch(const RowLayout &layout) {
  return std::max(getWideUnitElements(layout.element), 4);
}

namespace {
/// Where each array starts in shared memory, after the entries.
struct SharedLayout {
  SharedLayout(const Pieces &pieces, const RowLayout &layout) {
    int threads = pieces.policy.sumThreads;
    int stateBytes = static_cast<int>(
        pieces.reduction.getStateType(pieces.host).getIntOrFloatBitWidth() / 8);
    partsAt = EntryTable::getBytes(pieces);
    countsAt = partsAt + threads * layout.laneElements * stateBytes;
    slotsAt = countsAt + threads / 4 * static_cast<int>(sizeof(int64_t));
    slotBytes = layout.lanes * layout.laneElements *
                    (layout.element.getIntOrFloatBitWidth() / 8) +
                kSectorBytes;
    groupBytes =
        slotBytes * (layout.unitElements == 1 ? getBatch(layout) + 1 : 0);
    bytes = slotsAt + pieces.groups * groupBytes;
  }

  int partsAt, countsAt, slotsAt;
  Int slotBytes, groupBytes, bytes;
};

class PieceSum {
public:
  PieceSum(Kernel &k, const Pieces &pieces, const RowLayout &layout,
           const SharedLayout &shared, const Division &block)
      : k(k), pieces(pieces), host(pieces.host), reduction(pieces.reduction),
        shared(shared), lanes(k, layout), piece(block.quotient),
        slabNumber(block.remainder),
        slab(lanes, k.arg(pieces.width), slabNumber),
        parts((k.dynamicShared() + shared.partsAt)
                  .as(reduction.getStateType(host))),
        counts((k.dynamicShared() + shared.countsAt).as(k.getI64Type())),
        table(k, pieces, piece, k.dynamicShared(), parts),
        group(k.divideSmall(k.thread(), layout.lanes).quotient),
        batch(getBatch(layout)), isStaged(layout.unitElements == 1),
        isCut(!pieces.segments.length),
        states(layout.laneElements, reduction.getIdentity(host, k)),
        count(k.i64(0)), current(k.constant<Int>(table.getSegmentType(), -1)),
        before(current) {}

  void emit();

private:
  SmallVector<UInt> getStates() const { return {states.begin(), states.end()}; }
  Buffer getSlot(const UInt &number) const {
    return k.dynamicShared() + shared.slotsAt +
           (group * k.arg32(shared.groupBytes) +
            number * k.arg32(shared.slotBytes));
  }
  /// The lane's state number `i` in a strip's part.
  Buffer getPart(const UInt &strip, size_t i) const {
    return parts + (strip * lanes.getCount() + lanes.getLaneInGroup()) +
           static_cast<int64_t>(i) * pieces.policy.sumThreads;
  }

  void restart(const Int &segment);
  void write() { reduction.write(host, k, slab, current, getStates(), count); }
  void leavePart();
  void moveTo(const Int &segment);
  void add(ArrayRef<UInt> units, const SegmentEntry &entry);
  void addBatch(const UInt &place);
  void addStagedBatch(const UInt &place);
  void sumChunk(const Int &done);
  void addParts(const UInt &firstStrip);
  void storeRecord(const Int &part, const Int &segment, const Int &rows);
  void passOn(const Int &part);
  void mergeStrips();

  Kernel &k;
  const Pieces &pieces;
  Host &host;
  const Reduction &reduction;
  const SharedLayout &shared;
  RowLanes lanes;
  Int piece, slabNumber;
  Slab slab;
  Buffer parts, counts;
  EntryTable table;
  UInt group;
  int batch;
  bool isStaged;
  /// Whether a segment may span strips.
  bool isCut;
  Registers<UInt> states;
  Var<Int> count, current;
  /// The segment of the entry before the strip.
  Int before;
};
} // namespace

void PieceSum::restart(const Int &segment) {
  for (Var<UInt> &state : states)
    state = reduction.getIdentity(host, k);
  count = 0;
  current = segment;
}

void PieceSum::leavePart() {
  for (auto [i, state] : llvm::enumerate(states))
    getPart(group, i).store(state);
  if (reduction.needsCount())
    k.when(lanes.getLaneInGroup() == 0,
           [&] { counts.store(group, UInt(count)); });
}

/// Ends the current segment if `segment` is a later one.
void PieceSum::moveTo(const Int &segment) {
  k.when(segment > current, [&] {
    k.when(
        k.boolean(isCut) & (current == before), [&] { leavePart(); },
        [&] { write(); });
    restart(segment);
  });
}

void PieceSum::add(ArrayRef<UInt> units, const SegmentEntry &entry) {
  reduction.add(host, k, slab, units, entry, states);
  if (reduction.needsCount())
    count += 1;
}

void PieceSum::addBatch(const UInt &place) {
  SmallVector<SegmentEntry> entries = table.getEntries(place, batch);
  moveTo(table.getSegment(place));
  Int signs = entries.front().row;
  for (const SegmentEntry &entry : llvm::drop_begin(entries))
    signs |= entry.row;
  auto addAll = [&](bool isPlain) {
    auto hasRow = [&](int i) {
      return k.boolean(isPlain) | (entries[i].row >= 0);
    };
    SmallVector<SmallVector<UInt>, Pieces::kWidestBatch> data;
    for (int i = 0; i < batch; ++i)
      data.push_back(
          slab.in(reduction.source)
              .loadUnits(k.input(reduction.source), entries[i].row, hasRow(i)));
    for (int i = 0; i < batch; ++i) {
      if (!isPlain && i > 0)
        moveTo(table.getSegment(place + i));
      k.when(hasRow(i), [&] { add(data[i], entries[i]); });
    }
  };
  k.when(
      anyLane((signs < 0) | (table.getSegment(place + (batch - 1)) != current)),
      [&] { addAll(/*isPlain=*/false); }, [&] { addAll(/*isPlain=*/true); });
}

void PieceSum::addStagedBatch(const UInt &place) {
  SpanLoader loader(k, reduction.source);
  int bytes = k.input(reduction.source).getElementBytes();
  auto getOffset = [&](const Int &row) {
    return slab.in(reduction.source).getStart(row) * bytes;
  };
  k.loop<UInt>(0, k.u32(batch), 1, [&](const UInt &i) {
    Int row = table.getEntries(place + i, 1).front().row;
    k.when(row >= 0, [&] {
      loader.start(getSlot(i), getOffset(row), slab.getColumns() * bytes,
                   lanes.getLaneInGroup(), lanes.getCount());
    });
  });
  k.awaitCopies();
  k.syncWarp();
  k.loop<UInt>(0, k.u32(batch), 1, [&](const UInt &i) {
    moveTo(table.getSegment(place + i));
    SegmentEntry entry = table.getEntries(place + i, 1).front();
    k.when(entry.row >= 0, [&] {
      add(slab.loadCopy(loader.locate(getSlot(i), getOffset(entry.row))),
          entry);
    });
  });
  k.syncWarp();
}

void PieceSum::sumChunk(const Int &done) {
  table.lookUp(done);
  UInt first = table.getPlace(group);
  current = select(done == 0, table.getSegment(first), current);
  if (isCut)
    before = select(group == 0, table.getEdge(EntryTable::Before),
                    table.getSegment(table.getPlace(max(group, 1) - 1) +
                                     k.arg32(pieces.chunk - 1)));
  // The warp's first strip is its longest.
  Int strip = k.arg(pieces.strip);
  Int left = k.arg(pieces.segments.entries) - table.getBegin() -
             shuffle(group, 0).to<Int>(64) * strip;
  UInt length =
      clamp(min(left, strip) - done, 0, k.arg(pieces.chunk)).to<UInt>(32);
  k.loop<UInt>(first, first + length, batch, [&](const UInt &place) {
    if (isStaged)
      addStagedBatch(place);
    else
      addBatch(place);
  });
}

/// Adds the parts of the current segment, from a strip on.
void PieceSum::addParts(const UInt &firstStrip) {
  UInt strips = k.arg32(pieces.groups);
  Var<UInt> strip = firstStrip;
  k.whileLoop(
      [&] {
        return (strip < strips) &
               (table.getSegment(table.getPlace(min(strip, strips - 1))) ==
                current);
      },
      [&] {
        for (auto [i, state] : llvm::enumerate(states))
          state = reduction.combine(state, getPart(strip, i).load());
        if (reduction.needsCount())
          count += Int(counts[strip]);
        strip += 1;
      });
}

/// One lane of the piece's first slab does.
void PieceSum::storeRecord(const Int &part, const Int &segment,
                           const Int &rows) {
  k.when((slabNumber == 0) & (lanes.getLaneInGroup() == 0), [&] {
    pieces.getRecord(k.output(pieces.records), piece, Pieces::Head)
        .store(part, pack({UInt(segment.to(64)), UInt(rows)}));
  });
}

/// Makes the current segment the piece's head or tail.
void PieceSum::passOn(const Int &part) {
  pieces.getStateSlab(k, slab).storeBits(k.output(pieces.states),
                                         2 * piece + part, getStates());
  storeRecord(part, current, count);
}

void PieceSum::mergeStrips() {
  k.when(current == before, [&] {
    leavePart();
    current = -1;
  });
  k.barrier();
  Int head = k.i64(Pieces::Head), tail = k.i64(Pieces::Tail);
  Int after = table.getEdge(EntryTable::After);
  k.when(current >= 0, [&] {
    addParts(group + 1);
    k.when(current == after, [&] { passOn(tail); }, [&] { write(); });
  });
  k.when(group == 0, [&] {
    restart(before);
    Pred continues =
        (before >= 0) & (before == table.getEdge(EntryTable::First));
    k.when(continues, [&] {
      addParts(k.u32(0));
      passOn(select(before == after, tail, head));
    });
    k.when(!continues | (before == after),
           [&] { storeRecord(head, k.i64(-1), k.i64(0)); });
    k.when((after < 0) | (after != table.getEdge(EntryTable::Last)),
           [&] { storeRecord(tail, k.i64(-1), k.i64(0)); });
  });
}

void PieceSum::emit() {
  if (isStaged)
    slab.storeThrough(getSlot(k.u32(batch)));
  if (isCut) {
    sumChunk(k.i64(0));
    return mergeStrips();
  }
  k.loop<Int>(0, k.arg(pieces.strip), k.arg(pieces.chunk),
              [&](const Int &done) {
                k.when(done > 0, [&] { k.barrier(); });
                sumChunk(done);
              });
  k.when(current >= 0, [&] { write(); });
}

static void checkSegments(Kernel &k, const Pieces &pieces, const Int &checker) {
  int threads = pieces.policy.sumThreads;
  Var<UInt> found = k.u32(0);
  k.loop<Int>(checker * threads + k.thread().to<Int>(64),
              k.arg(pieces.segments.checks), k.arg(pieces.checkers) * threads,
              [&](const Int &i) { found |= pieces.segments.check(k, i); });
  UInt all = k.u32(0);
  for (int finding : {Segments::kOverlap, Segments::kEmpty})
    all |= select(k.barrierAny((found & finding) != 0), k.u32(finding), 0);
  k.when(k.thread() == 0,
         [&] { k.output(pieces.findings).store(checker, all); });
}

void Pieces::launchSums(const Twine &name, const RowLayout &layout) const {
  SharedLayout shared(*this, layout);
  Launch shape = {checkers + count * slabs, policy.sumThreads};
  shape.sharedBytes = shared.bytes;
  shape.residentThreads =
      policy.sumResidentThreads / (reduction.needsPosition() ? 2 : 1);
  host.launch(name, shape, [&](Kernel &k) {
    Int block = Int(k.block()) - k.arg(checkers);
    k.when(
        findings ? block < 0 : k.boolean(false),
        [&] { checkSegments(k, *this, Int(k.block())); },
        [&] {
          PieceSum(k, *this, layout, shared, k.divide(UInt(block), slabs))
              .emit();
        });
  });
}

} // namespace mlir::pluck::kernels
