//===- Rows.cpp - The general attention kernel ----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A *group* of lanes lies across a head, and takes one entry at a time, with
// several in flight. A *team* of groups takes one own row, and its groups merge
// at the end. Where rows are long on average the team is a whole warp, and
// where they are short it is one group. Heads that share a pattern take
// neighbouring teams, which then run in step, and share their loads if they
// share a key head.
//
// A very long row is split. The pattern's entries are cut into *windows* of
// equal length. A first launch sums each window that lies inside one row, and
// writes its state. In the second, a row merges its windows in order, and adds
// the entries around them. With `block(n)`, each entry counts as n.
//
// No shared memory.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Attention/Rows.h"

#include "Kernels/Primitives/OnlineSoftmax.h"

namespace mlir::pluck::kernels {

/// The elements in each lane, for heads that need no more than a warp.
static int getNarrowElements(const Sweep &sweep) {
  return getLaneElements(sweep.op.getElementType());
}

/// The largest power of two that divides `x`, or `limit` if that is less.
static Int limitFactorOfTwo(const Int &x, const Int &limit) {
  return (x | limit) & (0 - (x | limit));
}

void RowsLauncher::divideHeads() {
  int narrow = getNarrowElements(sweep);
  Int width = max(sweep.widths[0], sweep.widths[1]);
  lanes = clamp(ceilPowerOfTwo(ceilDiv(width, narrow)), 2, kWarpSize);
  laneElements = roundUp(ceilDiv(width, kWarpSize), narrow);
  if (!width.known())
    laneElements = select(laneElements == narrow, laneElements,
                          SparseAttentionOp::kMaxHeadSize / kWarpSize);
}

RowsLauncher RowsLauncher::withWidths(const Sweep &sized) const {
  RowsLauncher launcher = *this;
  launcher.sweep = sized;
  launcher.divideHeads();
  return launcher;
}

RowsLauncher::RowsLauncher(Host &host, const Sweep &sweep)
    : host(host), policy(host.getPolicies().attention), sweep(sweep) {
  divideHeads();
  Int entries = sweep.entries * sweep.op.block;
  Int meanEntries = entries / max(sweep.getPatternRows(), 1);
  Int groups = kWarpSize / lanes;
  Int teams = select(meanEntries < policy.shortRow, groups,
                     limitFactorOfTwo(sweep.getHeadsWithSameEntries(), groups));
  teamLanes = kWarpSize / teams;
  bundle = limitFactorOfTwo(sweep.getHeadsInPattern(), teams);

  // Windows are several times a usual row, unless rows are too few for the
  // chip.
  Int allRows = min(sweep.getHeads() * sweep.rows, 1 << 20);
  Int evenShare = min(meanEntries, 1 << 30) * allRows /
                  (teams * 64 * policy.multiprocessors);
  // The two launches follow each other, so a row gains only from several
  // windows.
  Int wanted = max(evenShare, policy.minWindow);
  wanted = select(meanEntries < 3 * wanted, 4 * meanEntries, wanted);
  windowEntries = ceilPowerOfTwo(clamp(wanted, policy.minWindow, 1 << 30));
  windows = entries / windowEntries;
  states = host.scratch(
      getSumType(sweep.op.getElementType()),
      max(sweep.getHeads() * windows * min(sweep.rows, sweep.op.block) * lanes *
              RowSums::getStateSize(sweep, laneElements),
          1));
}

/// One team's work on one window or one row.
class RowsKernel {
public:
  RowsKernel(Kernel &k, const RowsLauncher &launcher, const RowLayout &layout,
             const Int &head)
      : k(k), launcher(launcher), sweep(launcher.sweep), lanes(k, layout),
        reader(k, sweep, head, k.getI64Type()), head(head),
        block(sweep.op.block), teamLanes(k.arg32(launcher.teamLanes)),
        inTeam(k.lane() & (teamLanes - 1)),
        windowEntries(k.arg(launcher.windowEntries)),
        rowsInBlock(k.arg(min(sweep.rows, block))),
        inFlight(layout.laneElements > getNarrowElements(sweep)
                     ? 1
                     : launcher.policy.rowLoads) {}

  /// `number` is a row of the head, or one of its windows times `rowsInBlock`
  /// plus a row of the block.
  void emit(const Int &number, const Pred &exists, const Pred &takesWindow,
            const TilePlan *plan);

private:
  /// The windows that are wholly inside `range`.
  EntryRange getWindows(const EntryRange &range) const {
    UInt shift = k.arg(bitLength(UInt(launcher.windowEntries - 1)));
    return {Int(UInt(range.begin + windowEntries - 1) >> shift),
            Int(UInt(range.end) >> shift)};
  }
  Buffer locateState(const Int &number, int64_t size) const;
  EntryRange mergeWindows(RowSums &sums, const Int &row,
                          const EntryRange &range);
  UInt moveToFront(UInt &row) const;
  void addEntries(RowSums &sums, const Int &row, const EntryRange &range,
                  const EntryRange &hole);

  Kernel &k;
  const RowsLauncher &launcher;
  const Sweep &sweep;
  RowLanes lanes;
  HeadReader reader;
  Int head;
  int block;
  UInt teamLanes, inTeam;
  Int windowEntries, rowsInBlock;
  /// The entries that a group works on at once.
  int inFlight;
};

/// This lane's first number in a window's state. Its others follow a group
/// apart.
Buffer RowsKernel::locateState(const Int &number, int64_t size) const {
  Int slot = head * k.arg(launcher.windows) * rowsInBlock + number;
  return k.output(launcher.states) + slot * size * k.arg(launcher.lanes) +
         lanes.getLaneInGroup();
}

/// Takes in the row's windows, and gives the entries that they cover.
EntryRange RowsKernel::mergeWindows(RowSums &sums, const Int &row,
                                    const EntryRange &range) {
  EntryRange windows = getWindows(range);
  Var<Int> begin = range.end, end = range.end;
  k.when(windows.begin < windows.end, [&] {
    EntryRange covered = {windows.begin * windowEntries,
                          windows.end * windowEntries};
    k.when(reader.isSoleOwner(row / block, 1,
                              {covered.begin / block, covered.end / block}),
           [&] {
             begin = covered.begin;
             end = covered.end;
             k.loop<Int>(
                 windows.begin + (inTeam / lanes.getCount()).to<Int>(64),
                 windows.end, k.arg(launcher.teamLanes / launcher.lanes),
                 [&](const Int &window) {
                   SmallVector<Float> state = sums.getState();
                   Buffer stored =
                       locateState(window * rowsInBlock + row % block,
                                   static_cast<int64_t>(state.size()));
                   for (auto [i, number] : llvm::enumerate(state))
                     number = floatFromBits(stored[lanes.getCount() * i],
                                            number.type());
                   sums.merge(state);
                 });
           });
  });
  return {begin, end};
}

/// Gives the team's first lanes those of its rows that are not -1, in order.
/// The result is the most that a team of the warp has.
UInt RowsKernel::moveToFront(UInt &row) const {
  UInt firstLane = k.lane() - inTeam;
  UInt real = (ballot(Int(row) >= 0) >> firstLane) &
              (k.u32(-1) >> (kWarpSize - teamLanes));
  UInt source = findLast(teamLanes, [&](const UInt &lane) {
    return countOnes(real & ((1 << lane) - 1)) <= inTeam;
  });
  row = select(inTeam < countOnes(real), shuffle(row, firstLane + source), -1);
  return warpReduceMax(countOnes(real));
}

/// Adds the entries of `range` that are not in `hole`. Each lane of the team
/// reads, checks and masks one column, and the groups then take them in turn.
void RowsKernel::addEntries(RowSums &sums, const Int &row,
                            const EntryRange &range, const EntryRange &hole) {
  bool fits32 = launcher.host.getCountType(sweep.merged * sweep.positions)
                    .isInteger(32) ||
                (block == 1 && k.input(sweep.columns).getElementBytes() == 4);
  UInt groups = k.arg32(launcher.teamLanes / launcher.lanes);
  UInt myFirstLane = (k.lane() - inTeam) + inTeam / lanes.getCount();
  Int count = range.end - range.begin - (hole.end - hole.begin);
  Var<Int> longest = count;
  k.when(teamLanes < kWarpSize,
         [&] { longest = Int(warpReduceMax(UInt(count))); });

  k.loop<Int>(0, k.arg(sweep.repeats), 1, [&](const Int &repeat) {
    Int firstRow = reader.getFirstOtherRow(repeat);
    k.loop<Int>(0, longest, teamLanes.to<Int>(64), [&](const Int &first) {
      Int entry = range.begin + first + inTeam.to<Int>(64);
      entry += select(entry >= hole.begin, hole.end - hole.begin, 0);
      Int stored(UInt(entry) / block);
      OtherRow other = reader.decode(
          reader.checkColumn(reader.loadColumn(stored, entry < range.end),
                             stored),
          entry & (block - 1));
      Pred isKept = reader.keepsOther(other.position, reader.meets(row, other));
      isKept = reader.keepsPair(row, firstRow + other.row, isKept);
      UInt mine(select(isKept, other.row, -1).to(fits32 ? 32 : 64));

      UInt length = min(longest - first, teamLanes.to<Int>(64)).to<UInt>(32);
      // A list may be mostly padding, so its real entries move to the front.
      if (sweep.op.hasLists())
        length = moveToFront(mine);
      k.loop<UInt>(0, length, groups * inFlight, [&](const UInt &next) {
        SmallVector<RowSums::Entry> entries;
        for (int i = 0; i < inFlight; ++i) {
          UInt taken = shuffle(mine, myFirstLane + next + groups * i);
          entries.push_back({taken.to<Int>(64), Int(taken) >= 0});
        }
        sums.add(firstRow, entries);
      });
    });
  });
}

void RowsKernel::emit(const Int &number, const Pred &exists,
                      const Pred &takesWindow, const TilePlan *plan) {
  Var<Int> row = number;
  Division inWindows =
      k.divide(UInt(number), block == 1 ? Int(1) : min(sweep.rows, block));
  Int window = Int(inWindows.quotient) * windowEntries;
  k.when(takesWindow, [&] {
    row =
        reader.findGroup(window / block, 1) * block + Int(inWindows.remainder);
  });
  Var<Pred> isMine = exists & (row < k.arg(sweep.rows));
  if (plan)
    k.when(isMine, [&] {
      isMine = !plan->hasTiles(k, HeadReader::getPattern(k, sweep, head), row);
    });

  Var<Int> begin = k.i64(0), end = begin;
  k.when(reader.keepsOwn(row, isMine), [&] {
    EntryRange range = reader.getRange(row / block);
    begin = range.begin * block;
    end = range.end * block;
  });
  k.when(takesWindow, [&] {
    isMine = (begin <= window) & (window + windowEntries <= end);
    begin = window;
    end = select(isMine, window + windowEntries, window);
  });

  k.when(anyLane(isMine), [&] {
    std::unique_ptr<RowSums> sums =
        RowSums::create(k, sweep, lanes, reader.getOwnRow(row), begin < end);
    EntryRange hole =
        mergeWindows(*sums, row, {select(takesWindow, end, begin), end});
    addEntries(*sums, row, {begin, end}, hole);
    mergeLaneGroups(k, *sums, k.arg32(launcher.teamLanes / launcher.lanes),
                    lanes.getCount());
    k.when(isMine & (inTeam < lanes.getCount()), [&] {
      k.when(
          takesWindow,
          [&] {
            SmallVector<Float> state = sums->getState();
            Buffer stored =
                locateState(number, static_cast<int64_t>(state.size()));
            for (auto [i, x] : llvm::enumerate(state))
              stored.store(lanes.getCount() * i, bitsOf(x));
          },
          [&] { sums->writeResults(); });
    });
  });
}

void RowsLauncher::launch(const RowLayout &layout, const TilePlan *plan) const {
  Int heads = sweep.getHeads();
  Int teams = kWarpSize / teamLanes;
  std::string name = std::string(sweep.isGradient() ? "attention_grad_rows"
                                                    : "attention_rows") +
                     (layout.unitElements > 1 ? "" : "_unaligned");
  // Where a plan is made, the kernel on tensor cores has checked the masks.
  Int maskThreads = countMaskThreads(host, sweep);
  if (plan)
    maskThreads = select(plan->isMade(), 0, maskThreads);
  int threads = policy.rowThreads, warps = threads / kWarpSize;
  // Warps take rows in turn, which evens out their blocks.
  int64_t maxBlocks = policy.rowBlocks * policy.multiprocessors;
  // One kernel serves both launches, which halves the code.
  host.loop<Int>((windows == 0).to<Int>(64), 2, 1, [&](const Int &phase) {
    Int perHead = select(phase == 0, windows * min(sweep.rows, sweep.op.block),
                         sweep.rows);
    Int forMasks = select(phase == 0, 0, ceilDiv(maskThreads, threads));
    // Most windows are idle, so a block needs more of them to come out even.
    Int blocks = min(max(ceilDiv(heads * perHead, teams * warps), forMasks),
                     select(phase == 0, host.i64(maxBlocks / 4), maxBlocks));
    Launch shape = {blocks, threads};
    // Left to itself, ptxas spills in order to fit more warps.
    shape.residentThreads = sweep.isGradient() ? 512 : 768;
    if (sweep.isTransposed && layout.element.getIntOrFloatBitWidth() == 16)
      shape.residentThreads = 384;
    // Dynamic sizes take further registers.
    if (!sweep.hasKnownSizes() || !lanes.known())
      shape.residentThreads = shape.residentThreads * 2 / 3;
    if (layout.laneElements > getNarrowElements(sweep))
      shape.residentThreads = threads;
    host.launch(name, shape, [&](Kernel &k) {
      k.when(Int(k.block()) < k.arg(forMasks),
             [&] { checkMasks(k, sweep, blocks * threads); });
      Int count = k.arg(heads * perHead);
      k.loop<Int>(Int(k.globalWarp()) * k.arg(teams),
                  plan ? select(plan->leavesRows(k), count, 0) : count,
                  k.arg(blocks * warps * teams), [&](const Int &first) {
                    Int wanted =
                        first + (k.lane() / k.arg32(teamLanes)).to<Int>(64);
                    UInt item(min(wanted, count - 1));
                    UInt shift = k.arg(bitLength(UInt(bundle - 1)));
                    Division at = k.divide(item >> shift, perHead);
                    RowsKernel(k, *this, layout,
                               Int((at.quotient << shift) +
                                   (item & UInt(k.arg(bundle - 1)))))
                        .emit(Int(at.remainder), wanted < count,
                              k.arg(phase) == 0, plan);
                  });
    });
  });
}

void RowsLauncher::chooseLayout(
    int unitElements, function_ref<void(const RowLayout &)> body) const {
  auto choose = [&](int64_t elements) {
    body({sweep.op.getElementType(), unitElements, static_cast<int>(elements),
          lanes});
  };
  int narrow = getNarrowElements(sweep);
  host.when(
      laneElements == narrow, [&] { choose(narrow); },
      [&] {
        choose(laneElements.known().value_or(SparseAttentionOp::kMaxHeadSize /
                                             kWarpSize));
      });
}

} // namespace mlir::pluck::kernels
