//===- Transposition.cpp - The pattern of the sweep over keys -------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each key lists its queries in ascending order. In general that takes a stable
// sort of the entries by column, and then a bisection for each key's offset.
//
// A pattern whose rows all have tiles is read from its plan instead, 64 entries
// at a time. A warp takes 8 keys. Its lanes search 32 groups of queries at once
// for those keys, and a vote on a slot's bit then ranks the group's queries.
// One launch counts, and a second writes. The sort skips such a pattern.
//
// Shared memory: that of the sort, and of the sums over a block.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Attention/Gradient.h"
#include "Kernels/Primitives/Block.h"
#include "Kernels/Primitives/StableSort.h"
#include "Kernels/Primitives/Warp.h"

namespace mlir::pluck::kernels {

static constexpr int kThreads = 256, kWarpKeys = 8;
static constexpr int kBlockKeys = kThreads / kWarpSize * kWarpKeys;
/// Each warp searches all groups. That pays if there are this many entries for
/// each pair of a group and a block of keys.
static constexpr int kEntriesPerSearch = 8;

namespace {
/// The patterns that are merged into that of one key head: so many heads' in
/// each of so many batches.
struct MergedPatterns {
  MergedPatterns(Host &host, const Sweep &queries)
      : queries(queries),
        isEachHeads(host.boolean(!queries.op.sharesPattern(1) &&
                                 queries.sharing.known() != 1) &
                    (queries.patternHeads > max(host.dim(queries.op.k, 1), 1))),
        heads(select(isEachHeads, queries.sharing, 1)),
        batches(queries.op.sharesKeys() ? queries.patternBatches
                                        : host.i64(1)) {}

  /// A pattern of the queries, and its head among the merged ones.
  struct Source {
    Int pattern, head;
  };
  /// Number `i` of those that make the keys' pattern `segment`.
  Source find(Kernel &k, const Int &segment, const UInt &i) const {
    Division at = {UInt(k.i64(0)), i};
    if (batches.known() != 1)
      at = k.divide(i, heads);
    Int batch(at.quotient), head(at.remainder);
    return {batch * k.arg(queries.patternHeads) + segment * k.arg(heads) + head,
            batch * k.arg(queries.headsPerBatch) + head};
  }

  const Sweep &queries;
  /// Whether each query head has a pattern.
  Pred isEachHeads;
  Int heads, batches;
};
} // namespace

/// The sizes and the arrays of the sweep over keys.
static Sweep swapSides(Host &host, const Sweep &queries,
                       const MergedPatterns &merged) {
  Sweep keys = queries;
  keys.isTransposed = true;
  keys.headsPerBatch = host.dim(queries.op.k, 1);
  keys.patternHeads = select(queries.patternHeads == 1, 1, keys.headsPerBatch);
  keys.merged =
      max(merged.batches - 1, 0) * queries.headsPerBatch + merged.heads;
  keys.repeats = keys.headRepeats =
      select(merged.isEachHeads, 1, queries.sharing);
  if (queries.op.sharesKeys()) {
    keys.batches = keys.patternBatches = host.i64(1);
    keys.repeats *= queries.op.sharesPattern(0) ? queries.batches : host.i64(1);
  }
  keys.entries = merged.batches * merged.heads * queries.entries;
  std::swap(keys.rows, keys.positions);
  std::swap(keys.own, keys.other);
  return keys;
}

namespace {
class PlanTransposition {
public:
  /// Takes the workspace.
  PlanTransposition(Host &host, const MergedPatterns &merged, const Sweep &keys,
                    const TilePlan &plan, const Pred &isPlanned);
  void launch() const;
  /// Whether the keys' pattern `segment` has been written.
  Pred covers(Kernel &k, const Int &segment) const {
    return (k.input(flags) + segment).loadIf(k.flag(isUsed)) != 0;
  }

private:
  /// A key of the warp, the first of a group of queries, and for this lane's
  /// two of those, whether they name the key.
  using Visit =
      function_ref<void(const UInt &, const Int &, std::array<Pred, 2>)>;
  Int getFirstKey(Kernel &k, const Int &block) const {
    return block * kBlockKeys + (k.warp() * kWarpKeys).to<Int>(64);
  }
  void visitGroup(Kernel &k, const UInt &firstKey, const Int &firstQuery,
                  const EntryRange &slots, Visit visit) const;
  void forEachSlot(Kernel &k, const Int &segment, const Int &firstKey,
                   Visit visit) const;
  Pred hasAllRows(Kernel &k, const Int &segment) const;
  void count(Kernel &k) const;
  void write(Kernel &k) const;

  Host &host;
  const MergedPatterns &merged;
  const Sweep &queries, &keys;
  const TilePlan &plan;
  /// The groups of one pattern of the queries, and the blocks of one of the
  /// keys.
  Int groups, blocks;
  Pred isUsed;
  /// For each key, each block and each pattern.
  Value counts, totals, flags;
};
} // namespace

PlanTransposition::PlanTransposition(Host &host, const MergedPatterns &merged,
                                     const Sweep &keys, const TilePlan &plan,
                                     const Pred &isPlanned)
    : host(host), merged(merged), queries(merged.queries), keys(keys),
      plan(plan), groups(ceilDiv(queries.rows, kTileSlots)),
      blocks(ceilDiv(keys.rows, kBlockKeys)) {
  Pred suits = plan.isMade() & (keys.entries <= INT32_MAX) &
               (queries.entries / max(groups, 1) >= kEntriesPerSearch * blocks);
  isUsed = suits & isPlanned;
  Int patterns = select(suits, keys.getPatterns(), 0);
  counts =
      host.scratch(host.getI32Type(), max(patterns * blocks * kBlockKeys, 1));
  totals = host.scratch(host.getI32Type(), max(patterns * blocks, 1));
  flags = host.scratch(host.getI32Type(), max(patterns, 1));
}

/// `slots` start at the first that is not below `firstKey`.
void PlanTransposition::visitGroup(Kernel &k, const UInt &firstKey,
                                   const Int &firstQuery,
                                   const EntryRange &slots, Visit visit) const {
  Int zero = k.i64(0), mine = slots.begin + (k.lane() % kWarpKeys).to<Int>(64);
  UInt key = plan.getSlots(k, zero)[min(mine, slots.end - 1)] - firstKey;
  UInt named = countOnes(ballot((mine < slots.end) & (key < kWarpKeys))) /
               (kWarpSize / kWarpKeys);
  // The slots may go on in the next tile.
  Int tile = slots.begin & -kTileSlots;
  UInt shift(slots.begin - tile);
  Pred goesOn = Int(shift) + named.to<Int>(64) > kTileSlots;
  std::array<UInt, 2> bits;
  for (int half : {0, 1}) {
    Buffer words = plan.getBits(k, zero) + tile + (k.lane() + half * kWarpSize);
    UInt first = words.load() >> shift;
    bits[half] = (first | (words + kTileSlots).loadIf(goesOn)
                              << ((0 - shift) % kTileSlots))
                     .to(32);
  }
  for (int i = 0; i < kWarpKeys; ++i)
    k.when(i < named, [&] {
      visit(shuffle(key, i), firstQuery,
            {(bits[0] & (1 << i)) != 0, (bits[1] & (1 << i)) != 0});
    });
}

void PlanTransposition::forEachSlot(Kernel &k, const Int &segment,
                                    const Int &first, Visit visit) const {
  UInt firstKey = first.to<UInt>(32);
  Int all = k.arg(merged.batches * merged.heads * groups);
  k.loop<Int>(0, all, kWarpSize, [&](const Int &done) {
    Int number = done + k.lane().to<Int>(64);
    Division at = k.divide(UInt(min(number, all - 1)), groups);
    MergedPatterns::Source source = merged.find(k, segment, at.quotient);
    EntryRange tiles = plan.getTiles(k, source.pattern, Int(at.remainder));
    // Slots ascend, and the unused ones at the end are the largest.
    Buffer slots = plan.getSlots(k, tiles.begin);
    UInt count =
        select(number < all, (tiles.end - tiles.begin).to<UInt>(32), 0) *
        kTileSlots;
    UInt below = findLast(
        count + 1, [&](const UInt &i) { return slots[i - 1] < firstKey; });
    UInt next = (slots + below).loadIf(below < count);
    Var<UInt> hits = ballot((below < count) & (next - firstKey < kWarpKeys));
    Int firstQuery =
        source.head * k.arg(queries.rows) + Int(at.remainder) * kTileSlots;
    k.whileLoop(
        [&] { return hits != 0; },
        [&] {
          UInt lane = k.findHighestBit(hits & (0 - hits));
          hits &= hits - 1;
          auto take = [&](const Int &x) { return Int(shuffle(UInt(x), lane)); };
          Int query = take(firstQuery);
          Int begin = take(tiles.begin * kTileSlots + below.to<Int>(64));
          visitGroup(k, firstKey, query, {begin, take(tiles.end * kTileSlots)},
                     visit);
        });
  });
}

/// Where offsets decrease, rows overlap, and their bits may outnumber the
/// entries.
Pred PlanTransposition::hasAllRows(Kernel &k, const Int &segment) const {
  Var<Pred> lacks = k.boolean(false);
  k.loop<Int>(k.thread().to<Int>(64),
              k.arg(merged.batches * merged.heads * queries.rows), kThreads,
              [&](const Int &i) {
                Division at = k.divide(UInt(i), queries.rows);
                Int pattern = merged.find(k, segment, at.quotient).pattern,
                    row(at.remainder);
                PatternReader reader(k, queries, pattern, k.getI32Type());
                Int begin = reader.getOffset(row);
                Int end = reader.getOffset(row + 1);
                lacks |= (end < begin) |
                         ((end > begin) & !plan.hasTiles(k, pattern, row));
              });
  return !k.barrierAny(lacks);
}

void PlanTransposition::count(Kernel &k) const {
  Division block = k.divide(k.block(), blocks);
  Int segment(block.quotient);
  // Lane i has the count of the warp's key i.
  Var<UInt> mine = k.u32(0);
  forEachSlot(k, segment, getFirstKey(k, Int(block.remainder)),
              [&](const UInt &key, const Int &, std::array<Pred, 2> names) {
                for (const Pred &named : names) {
                  UInt found = countOnes(ballot(named));
                  mine += select(k.lane() == key, found, 0);
                }
              });
  k.when(k.lane() < kWarpKeys, [&] {
    (k.output(counts) + getFirstKey(k, Int(k.block()))).store(k.lane(), mine);
  });
  UInt total = blockReduce(k, {{mine, warpReduceSum}}).front();
  k.when(k.thread() == 0, [&] { k.output(totals).store(k.block(), total); });
  k.when(block.remainder == 0, [&] {
    Pred isWhole = hasAllRows(k, segment);
    k.when(k.thread() == 0,
           [&] { k.output(flags).store(segment, isWhole.to<UInt>(32)); });
  });
}

void PlanTransposition::write(Kernel &k) const {
  Division block = k.divide(k.block(), blocks);
  Int segment(block.quotient), firstKey = getFirstKey(k, Int(block.remainder));
  k.when(covers(k, segment), [&] {
    Var<UInt> before = k.u32(0);
    k.strided(block.remainder.to(32), [&](const UInt &i) {
      before += (k.input(totals) + segment * k.arg(blocks))[i];
    });
    Var<UInt> place = blockReduce(k, {{before, warpReduceSum}}).front();
    Buffer inBlock = k.input(counts) + Int(k.block()) * kBlockKeys;
    UInt skipped = k.warp() * kWarpKeys;
    for (int first = 0; first < kBlockKeys; first += kWarpSize)
      place += warpReduceSum(
          (inBlock + first + k.lane()).loadIf(first + k.lane() < skipped));
    UInt mine = (inBlock + skipped + k.lane()).loadIf(k.lane() < kWarpKeys);
    place += warpInclusiveSum(k, mine) - mine;

    // The lane after the last key writes the end of all.
    Int key = firstKey + k.lane().to<Int>(64), rows = k.arg(keys.rows);
    Buffer offsets = k.output(keys.offsets) + segment * (rows + 1);
    k.when((k.lane() <= kWarpKeys) & (key <= rows) &
               ((k.lane() > 0) | (key == 0)),
           [&] { offsets.store(key, place.to(offsets.getElementType())); });

    Buffer columns = k.output(keys.columns) + segment * k.arg(keys.entries);
    forEachSlot(
        k, segment, firstKey,
        [&](const UInt &key, const Int &query, std::array<Pred, 2> names) {
          UInt next = shuffle(place, key);
          for (int half : {0, 1}) {
            UInt votes = ballot(names[half]);
            k.when(names[half], [&] {
              columns.store(next + ballotRank(k, votes),
                            (UInt(query) + k.lane().to(64) + half * kWarpSize)
                                .to(columns.getElementType()));
            });
            next += countOnes(votes);
          }
          place = select(k.lane() == key, next, place);
        });
  });
}

void PlanTransposition::launch() const {
  Launch shape = {select(isUsed, keys.getPatterns() * blocks, 0), kThreads};
  host.launch("attention_grad_key_counts", shape, [&](Kernel &k) { count(k); });
  host.launch("attention_grad_key_lists", shape, [&](Kernel &k) { write(k); });
}

Sweep emitTransposition(Host &host, const Sweep &queries, const TilePlan *plan,
                        const Pred &isPlanned) {
  MergedPatterns merged(host, queries);
  Sweep keys = swapSides(host, queries, merged);
  Int keyRows = keys.getPatternRows();
  Int queryRows = queries.getPatternRows();
  StableSort sort(host, host.getPolicies().attention, keys.getPatterns(),
                  keys.entries, keyRows, keys.merged * queryRows,
                  /*exportsValues=*/true);
  keys.columns = sort.getValues();
  Int count = keys.getPatterns() * (keyRows + 1);
  keys.offsets = host.scratch(host.getCountType(keys.entries), max(count, 1));

  std::optional<PlanTransposition> fromPlan;
  if (plan && isPlanned.known() != 0)
    fromPlan.emplace(host, merged, keys, *plan, isPlanned).launch();
  auto isLeft = [&](Kernel &k, const Int &segment) {
    return fromPlan ? !fromPlan->covers(k, segment) : k.boolean(true);
  };

  // Calls `body` with the merged head, the pattern and the entry of a pair.
  auto locate = [&](Kernel &k, const Int &segment, const Int &i, auto body) {
    Division at = {UInt(k.i64(0)), UInt(i)};
    if ((merged.batches * merged.heads).known() != 1)
      at = k.divide(UInt(i), queries.entries);
    MergedPatterns::Source source = merged.find(k, segment, at.quotient);
    return body(source.head,
                PatternReader(k, queries, source.pattern, k.getI64Type()),
                Int(at.remainder));
  };
  sort.run(
      // Padding, faults and entries of no row sort behind the last key.
      [&](Kernel &k, const Int &segment, const Int &i) {
        return locate(
            k, segment, i,
            [&](const Int &, const PatternReader &reader, const Int &entry) {
              Pred inRow = entry >= reader.getOffset(k.i64(0));
              inRow &= entry < reader.getOffset(k.arg(queryRows));
              Int column = Int(reader.loadColumn(entry, inRow)).to(64);
              return Int(min(UInt(column), UInt(k.arg(keyRows))));
            });
      },
      [&](Kernel &k, const Int &segment, const Int &i) {
        return locate(k, segment, i,
                      [&](const Int &head, const PatternReader &reader,
                          const Int &entry) {
                        return head * k.arg(queryRows) +
                               reader.findGroup(entry, 1);
                      });
      },
      nullptr, isLeft);

  host.launchEach(
      "attention_grad_offsets", count, [&](Kernel &k, const Int &i) {
        Division at = k.divide(UInt(i), keyRows + 1);
        k.when(isLeft(k, Int(at.quotient)), [&] {
          Int offset = sort.countBelow(k, Int(at.quotient), Int(at.remainder));
          Buffer offsets = k.output(keys.offsets);
          offsets.store(i, offset.to<UInt>(offsets.getElementType()));
        });
      });
  return keys;
}

} // namespace mlir::pluck::kernels
