//===- Cuts.cpp - Long rows of tiles, cut into pieces ---------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A block takes a pattern. It finds the length from which lists are cut: a
// little under twice the mean of all blocks, or more if the helpers would not
// suffice. There is a helper for every four groups, or if the groups would
// leave most of the chip idle, enough to fill it. The pieces of a list are
// equally long, and depend only on the pattern and the sizes. Which helpers
// take them does not matter.
//
// Each warp of a piece writes its state, and counts its arrival. The last one
// merges all states in order, so the result does not depend on the schedule.
//
// Shared memory: the count of helpers in use, and that of the reductions.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Attention/Cuts.h"
#include "Kernels/Primitives/Block.h"
#include "Kernels/Primitives/MatrixTile.h"
#include "Kernels/Primitives/Warp.h"

namespace mlir::pluck::kernels {

static constexpr int kThreads = 256, kGroupsPerHelper = 4;
/// A shorter piece would cost more to merge than it saves.
static constexpr int kFewestSteps = 4;
/// From this mean length on, groups that are too few for the chip are all cut.
static constexpr int kLongSteps = 32;
/// Short parts of a state share a loop, up to this many numbers.
static constexpr size_t kMostInFlight = 40;

Cuts::Cuts(Host &host, const Sweep &sweep, const TilePlan *plan,
           const Pred &wanted)
    : host(host), sweep(sweep), plan(plan),
      groups(ceilDiv(sweep.rows, getGroupRows())),
      warps(host.i64(getGroupRows() / kTileRows)) {
  // Both are in blocks, or in tiles that are full.
  const AttentionPolicy &policy = host.getPolicies().attention;
  Int longest = ceilDiv(sweep.merged * sweep.positions, getGroupRows());
  Int all = plan ? sweep.entries / (kTileSlots * kTileSlots) : sweep.entries;
  Int mean = all / max(groups, 1);
  Int heads = max(sweep.getHeads(), 1);
  Pred mayBeUneven =
      (longest > 2 * max(mean, kFewestSteps * getStepEntries())) &
      (groups > 2) &
      (all <= longest * (policy.cutLoad * policy.multiprocessors) / heads);
  Int room = policy.multiprocessors / heads;
  Pred areFew = (4 * groups <= room) & (mean >= kLongSteps * getStepEntries());
  Pred isMade = wanted & (mayBeUneven | areFew);
  Int toFill =
      min(2 * room - groups, groups * roughSqrt(mean / getStepEntries()));
  helpers = select(
      isMade, select(areFew, toFill, ceilDiv(groups, kGroupsPerHelper)), 0);

  Int columns =
      ceilPowerOfTwo(max(max(sweep.widths[0], sweep.widths[1]), kTileSlots));
  stateUnits = columns / 4 * (sweep.isTransposed ? 2 : 1) + 4;
  Int counters = sweep.getHeads() * helpers * warps;
  items = host.scratch(host.getI32Type(),
                       select(isMade, 4 * sweep.getPatterns() * getItems(), 0));
  arrivals = host.scratch(host.getI32Type(), counters);
  states = host.scratch(host.getF32Type(),
                        counters * 2 * stateUnits * (2 * kWarpSize));
}

EntryRange Cuts::getWholeRange(Kernel &k, const Int &pattern,
                               const Int &group) const {
  return plan
             ? plan->getTiles(k, pattern, group)
             : PatternReader(k, sweep, pattern, k.getI32Type()).getRange(group);
}

void Cuts::cutPattern(Kernel &k) const {
  Int pattern(k.block());
  UInt count = k.arg32(groups), room = k.arg32(helpers);
  auto getSteps = [&](const UInt &group) {
    return countSteps(getWholeRange(k, pattern, group.to<Int>(64)));
  };
  // Where offsets decrease this may wrap around, which only changes the cuts.
  auto sumOverGroups = [&](function_ref<UInt(const UInt &)> term) {
    Var<UInt> sum = k.u32(0);
    k.strided(count, [&](const UInt &group) { sum += term(getSteps(group)); });
    return blockReduce(k, {{sum, warpReduceSum}}).front();
  };
  UInt all = sumOverGroups([](const UInt &steps) { return steps; });
  Var<UInt> most = max((all.to(64) * 29 / ((count + room).to(64) * 16)).to(32),
                       kFewestSteps);
  auto countHelpers = [&](const UInt &steps) {
    return (max(steps, 1) - 1) / most;
  };
  k.whileLoop([&] { return sumOverGroups(countHelpers) > room; },
              [&] { most += most / 8 + 1; });

  Buffer mine = k.output(items).asUnits(16) + pattern * k.arg(getItems());
  Buffer used = k.shared(k.getI32Type(), 1);
  k.when(k.thread() == 0, [&] { used.store(0); });
  k.strided(room, [&](const UInt &helper) {
    mine.store(helper, pack(SmallVector<UInt>(4, k.u32(0))));
  });
  k.barrier();
  k.strided(count, [&](const UInt &group) {
    Var<UInt> more = countHelpers(getSteps(group)), first = k.u32(0);
    k.when(more > 0, [&] { first = used.atomicAdd(more); });
    more = select((first <= room) & (more <= room - first), more, 0);
    k.loop<UInt>(0, more + 1, 1, [&](const UInt &number) {
      mine.store(select(number == 0, room + group, first + number - 1),
                 pack({group, first, number, more + 1}));
    });
  });
  k.loop<Int>(k.globalThread(), k.arg(sweep.getHeads() * helpers * warps),
              k.arg(sweep.getPatterns() * kThreads),
              [&](const Int &i) { k.output(arrivals).store(i, 0); });
}

void Cuts::make() const {
  if (items)
    host.launch("attention_cuts",
                {select(helpers > 0, sweep.getPatterns(), 0), kThreads},
                [&](Kernel &k) { cutPattern(k); });
}

Cuts::Piece Cuts::getPiece(Kernel &k, const Int &pattern,
                           const Int &item) const {
  Registers<UInt> words = {item.to<UInt>(32), k.u32(0), k.u32(0), k.u32(1)};
  k.when(k.flag(helpers > 0), [&] {
    llvm::copy(
        unpack(k.input(items).asUnits(16)[pattern * k.arg(getItems()) + item],
               32),
        words.begin());
  });
  return {words[0].to<Int>(64), words[1], words[2], words[3]};
}

EntryRange Cuts::getRange(Kernel &k, const Int &pattern,
                          const Piece &piece) const {
  EntryRange whole = getWholeRange(k, pattern, piece.group);
  Var<Int> begin = whole.begin, end = whole.end;
  k.when(piece.count > 1, [&] {
    Int length =
        ceilDiv(countSteps(whole), piece.count).to<Int>(64) * getStepEntries();
    begin += piece.number.to<Int>(64) * length;
    end = min(begin + length, end);
  });
  return {begin, end};
}

Pred Cuts::join(Kernel &k, const Piece &piece, const Int &head, const UInt &row,
                ArrayRef<SmallVector<Float>> state,
                function_ref<void(size_t)> clear, Merge merge) const {
  Var<Pred> isWhole = k.boolean(true);
  k.when(piece.count > 1, [&] {
    Int ofWarp = head * k.arg(warps) + (row / kTileRows).to<Int>(64);
    Int first = ofWarp * k.arg(helpers) + piece.firstHelper.to<Int>(64);
    // A list has at most twice as many pieces as helpers.
    auto locate = [&](const UInt &number) {
      return k.output(states).asUnits(8) + k.lane() +
             (2 * first + number.to<Int>(64)) * k.arg(stateUnits * kWarpSize);
    };
    Buffer unit = locate(piece.number);
    for (const SmallVector<Float> &part : state) {
      SmallVector<UInt> words = llvm::map_to_vector(part, bitsOf);
      for (size_t i = 0; i < words.size(); i += 2, unit = unit + kWarpSize)
        unit.store(pack(ArrayRef(words).slice(i, 2)));
    }
    k.fence();
    k.syncWarp();
    Buffer arrived = k.output(arrivals) + first;
    Var<UInt> before = k.u32(0);
    k.when(k.lane() == 0, [&] {
      before = arrived.atomicAdd(k.u32(1));
      k.fence();
    });
    k.syncWarp();
    isWhole = shuffle(before, 0) + 1 == piece.count;
    k.when(isWhole, [&] {
      // A later launch may use the same cuts.
      k.when(k.lane() == 0, [&] { arrived.atomicAdd(0 - piece.count); });
      int64_t done = 0;
      for (size_t next = 0; next < state.size();) {
        size_t begin = next, numbers = 0;
        do {
          clear(next);
          numbers += state[next++].size();
        } while (next < state.size() &&
                 numbers + state[next].size() <= kMostInFlight);
        k.loop<UInt>(0, piece.count, 1, [&](const UInt &number) {
          unit = locate(number) + done;
          for (size_t i = begin; i < next; ++i) {
            SmallVector<Float> other;
            for (; other.size() < state[i].size(); unit = unit + kWarpSize)
              for (const UInt &bits : unpack(unit.load(), 32))
                other.push_back(floatFromBits(bits, k.getF32Type()));
            merge(i, other);
          }
        });
        done += static_cast<int64_t>(numbers / 2 * kWarpSize);
      }
    });
  });
  return isWhole;
}

} // namespace mlir::pluck::kernels
