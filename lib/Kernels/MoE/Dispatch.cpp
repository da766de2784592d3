//===- Dispatch.cpp - Dispatches tokens to experts ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The choices are sorted by expert, with the dropped ones last. The wide row
// copy then reads each token once, and writes its copies. The same kernel
// writes the slots and the counts, and clears the unused rows. With `quantize`,
// Quantize.cpp takes the place of the row copy.
//
// With few choices, every block ranks all of them in its shared memory, so the
// op takes one launch. Otherwise the stable sort runs first, and with `align`
// one block then lays out the experts.
//
//===----------------------------------------------------------------------===//

#include "Builder/Rules/ExpertMap.h"
#include "Kernels/Emitters.h"
#include "Kernels/MoE/Quantize.h"
#include "Kernels/Primitives/Block.h"
#include "Kernels/Primitives/DigitRanks.h"
#include "Kernels/Primitives/RowCopy.h"
#include "Kernels/Primitives/StableSort.h"
#include "pluck/Dialect/Pluck/IR/MoEOps.h"

namespace mlir::pluck::kernels {

static_assert(Policy().copyThreads == BlockDigitRanks::kThreads);

namespace {
/// Where the sort has put things. Each takes and gives 64 bits.
struct Placement {
  using Query = function_ref<Int(const Int &)>;
  /// Of a choice, or -1.
  Query getSlot;
  /// The first row of an expert. That of expert E is the end of the last one's
  /// rows.
  Query getStart;
  Query getCount;
};

class Dispatch {
public:
  Dispatch(Host &host, DispatchOp dispatch)
      : host(host), policy(host.getPolicies().moe), dispatch(dispatch),
        op(dispatch.getAs<MoEDispatchOp>()), outputs(dispatch.getOutputs()),
        experts(op.getNumExpertsAttr().getInt()),
        align(static_cast<int64_t>(op.getAlign())),
        tokens(host.dim(op.getTokens(), 0)),
        choices(host.elements(op.getExperts())),
        rowBytes(getRowBytes(host, op.getTokens())),
        arrays{op.getTokens(), outputs[0], rowBytes},
        stageBytes(op.getQuantize() ? host.i64(0)
                                    : arrays.getStageBytes(host, policy)) {}

  void emit();

private:
  Int toKey(Kernel &k, const Int &choice, const Int &expert,
            bool reports = true);
  void
  launchRows(StringRef name, const RowSplit &large, const Int &sharedBytes,
             function_ref<void(Kernel &, function_ref<void(const Placement &)>)>
                 place);
  void copyTokens(Kernel &k, const RowSplit &split, const Placement &placement);
  Pred isUnused(Kernel &k, const Placement &placement, const Int &row);
  void clearUnused(Kernel &k, const Int &warps, const Placement &placement);
  void emitInOneLaunch();
  void emitAfterSort(StableSort &sort, Value places, Value tables);

  Host &host;
  const MoEPolicy &policy;
  DispatchOp dispatch;
  MoEDispatchOp::Adaptor op;
  ValueRange outputs;
  int64_t experts, align;
  Int tokens, choices, rowBytes;
  RowArrays arrays;
  /// The copy's shared memory, which comes before the ranking's.
  Int stageBytes;
};
} // namespace

/// A choice's expert, or E if it is dropped.
Int Dispatch::toKey(Kernel &k, const Int &choice, const Int &expert,
                    bool reports) {
  Value map = op.getExpertMap();
  auto readMap = [&](const Int &i) { return k.input(map).loadIndex(i); };
  return findLocalExpert(choice, expert, experts,
                         map ? k.arg(host.dim(map, 0)) : 0,
                         map ? readMap : function_ref<Int(const Int &)>(),
                         [&](const auto &...fault) {
                           if (reports)
                             k.reportFault(fault...);
                         });
}

void Dispatch::copyTokens(Kernel &k, const RowSplit &split,
                          const Placement &placement) {
  Int copies = k.arg(host.dim(op.getExperts(), 1));
  auto destinationOf = [&](const Int &token, const Int &j) {
    return placement.getSlot(token * copies + j);
  };
  WarpRowCopy copy(host, k, split);
  copy.scatterBy(copies, destinationOf);
  copy.stageIn(k.dynamicShared());
  copy.copyPiece(arrays, copy.getRow());
  if (Value scales = op.getScales())
    copy.copyWhole({scales, outputs[3], getRowBytes(host, scales)},
                   copy.getRow());
}

Pred Dispatch::isUnused(Kernel &k, const Placement &placement, const Int &row) {
  Var<Pred> unused = row >= placement.getStart(k.i64(experts));
  if (align > 1)
    k.when(!unused, [&] {
      Int expert(findLast(UInt(k.i64(experts)), [&](const UInt &i) {
        return placement.getStart(Int(i)) <= row;
      }));
      Int inExpert = row - placement.getStart(expert);
      unused = inExpert >= placement.getCount(expert);
    });
  return unused;
}

/// Neighbouring rows go to different warps, since the unused ones lie together.
void Dispatch::clearUnused(Kernel &k, const Int &warps,
                           const Placement &placement) {
  Int rows = k.arg(host.dim(outputs[0], 0));
  k.loop<Int>(
      Int(k.globalWarp()), rows, warps * kWarpSize, [&](const Int &first) {
        Int mine = first + k.lane().to<Int>(64) * warps;
        Var<UInt> left = ballot((mine < rows) & isUnused(k, placement, mine));
        k.whileLoop(
            [&] { return left != 0; },
            [&] {
              UInt lane = k.findHighestBit(left);
              left = left ^ (1 << lane);
              for (size_t result = 0; result < outputs.size(); result += 3)
                warpClearRows(k, outputs[result],
                              first + lane.to<Int>(64) * warps, k.i64(1));
            });
      });
}

/// `place` prepares the block, and passes its placement on.
void Dispatch::launchRows(
    StringRef name, const RowSplit &large, const Int &sharedBytes,
    function_ref<void(Kernel &, function_ref<void(const Placement &)>)> place) {
  RowSplit split =
      RowSplit::ofScatter(large, rowBytes, host.dim(op.getExperts(), 1));
  std::optional<QuantizedCopy> quantized;
  if (op.getQuantize())
    quantized.emplace(host, dispatch);
  Int blocks = quantized ? quantized->getBlocks() : split.getBlocks();
  // The rows between experts can far outnumber the tokens.
  bool clears = op.getTail() == Tail::Zero;
  Int cleared =
      host.i64(clears ? experts * (align - 1) : 0) * min(rowBytes, 1 << 15);
  Int helpers = max(min(blocks + ceilDiv(cleared, policy.scatterBlockBytes),
                        policy.multiprocessors),
                    min(ceilDiv(cleared, 1 << 18), 4 * policy.multiprocessors));
  Launch shape = {max(max(blocks, helpers), 1), policy.copyThreads};
  shape.sharedBytes = stageBytes + sharedBytes;
  // Rows of an unknown size need more registers, for every way to copy them. So
  // does rounding them.
  shape.residentThreads =
      rowBytes.known() && choices.known() && !quantized ? 768 : 512;
  host.launch(name, shape, [&](Kernel &k) {
    place(k, [&](const Placement &placement) {
      if (quantized)
        quantized->emit(k, placement.getSlot);
      else
        copyTokens(k, split, placement);
      Int threads = k.arg(shape.blocks) * policy.copyThreads;
      auto writeAll = [&](Value result, const Int &count,
                          Placement::Query query) {
        Buffer to = k.output(result);
        k.loop<Int>(k.globalThread(), count, threads, [&](const Int &i) {
          to.store(i, query(i).to<UInt>(to.getElementType()));
        });
      };
      writeAll(outputs[1], k.arg(choices), placement.getSlot);
      writeAll(outputs[2], k.i64(experts), placement.getCount);
      if (clears)
        clearUnused(k, threads / kWarpSize, placement);
    });
  });
}

void Dispatch::emitInOneLaunch() {
  // A block pays for the ranking, so there are only a few for each
  // multiprocessor.
  RowSplit split(policy, tokens, rowBytes,
                 tokens * rowBytes /
                     (policy.dispatchWarps * policy.multiprocessors));
  launchRows(
      "moe_dispatch", split, 4 * (choices + experts + 1),
      [&](Kernel &k, function_ref<void(const Placement &)> use) {
        Buffer counts =
            (k.dynamicShared() + k.arg32(stageBytes)).as(k.getI32Type());
        Buffer slots = counts + (experts + 1);
        // A choice's word holds its key, and then its slot.
        forEachLoaded(
            k, k.arg32(choices),
            [&](const UInt &choice) {
              return k.input(op.getExperts())[choice];
            },
            [&](const UInt &choice, const UInt &expert) {
              slots.store(choice,
                          toKey(k, choice.to<Int>(64), Int(expert).to(64))
                              .to<UInt>(32));
            });
        auto keyAt = [&](const UInt &choice) { return slots[choice]; };
        auto digitOf = [](const UInt &key) { return key; };
        BlockDigitRanks ranks(k, k.arg32(choices), k.u32(experts + 1),
                              /*areFew=*/true);
        ranks.count(keyAt, digitOf);
        ranks.placeBins([&](const UInt &expert) {
          UInt count = ranks.getCount(expert);
          counts.store(expert, count);
          return roundUp(count, align);
        });
        ranks.rank(keyAt, digitOf,
                   [&](const UInt &choice, const UInt &key, const UInt &place) {
                     slots.store(choice, select(key < experts, place, -1));
                   });
        use({[&](const Int &choice) { return slots.loadIndex(choice); },
             [&](const Int &expert) {
               return ranks.getStart(UInt(expert)).to<Int>(64);
             },
             [&](const Int &expert) { return counts.loadIndex(expert); }});
      });
}

/// `places` gets each choice's place in the sort. With `align`, `tables` gets
/// each expert's first place and its first row.
void Dispatch::emitAfterSort(StableSort &sort, Value places, Value tables) {
  sort.run(
      [&](Kernel &k, const Int &, const Int &choice) {
        return toKey(k, choice, k.input(op.getExperts()).loadIndex(choice));
      },
      [](Kernel &, const Int &, const Int &choice) { return choice; },
      [&](Kernel &k, const Int &choice, const Int &place) {
        k.output(places).store(choice,
                               place.to<UInt>(host.getCountType(choices)));
      });
  auto countBelow = [&](Kernel &k, const Int &expert) {
    return sort.countBelow(k, k.i64(0), expert);
  };
  if (align > 1)
    host.launch("moe_dispatch_tables", {host.i64(1), 1024}, [&](Kernel &k) {
      Buffer pairs = k.output(tables);
      blockExclusiveScan(
          k, UInt(k.i64(experts + 1)), k.getI64Type(),
          [&](const UInt &expert) {
            Int first = countBelow(k, Int(expert));
            pairs.store(2 * expert, UInt(first));
            return UInt(roundUp(
                countBelow(k, min(Int(expert) + 1, experts)) - first, align));
          },
          std::plus<UInt>(),
          [&](const UInt &expert, const UInt &start, const UInt &) {
            pairs.store(2 * expert + 1, start);
          });
    });

  launchRows("moe_dispatch_rows", RowSplit::ofGather(policy, tokens, rowBytes),
             0, [&](Kernel &k, function_ref<void(const Placement &)> use) {
               auto getFirstPlace = [&](const Int &expert) {
                 return align > 1 ? k.input(tables).loadIndex(2 * expert)
                                  : countBelow(k, expert);
               };
               auto getStart = [&](const Int &expert) {
                 return align > 1 ? k.input(tables).loadIndex(2 * expert + 1)
                                  : countBelow(k, expert);
               };
               use({[&](const Int &choice) {
                      Int expert = toKey(
                          k, choice, k.input(op.getExperts()).loadIndex(choice),
                          /*reports=*/false);
                      Int slot = k.input(places).loadIndex(choice);
                      if (align > 1) {
                        slot -= getFirstPlace(expert);
                        slot += getStart(expert);
                      }
                      return select(expert < experts, slot, -1);
                    },
                    getStart,
                    [&](const Int &expert) {
                      Int first = getFirstPlace(expert);
                      return getFirstPlace(expert + 1) - first;
                    }});
             });
}

void Dispatch::emit() {
  Pred isFew = (choices <= policy.oneLaunchChoices) &
               (experts < BlockDigitRanks::kMaxBinsOfFew);
  if (isFew.known() == 1)
    return emitInOneLaunch();
  Int sorted = select(isFew, 0, choices);
  StableSort sort(host, policy, host.i64(1), sorted, host.i64(experts), sorted);
  Value places = host.scratch(host.getCountType(choices), max(sorted, 1));
  Value tables = host.scratch(host.getI64Type(),
                              host.i64(align > 1 ? 2 * (experts + 1) : 0));
  host.when(
      isFew, [&] { emitInOneLaunch(); },
      [&] { emitAfterSort(sort, places, tables); });
}

template <>
void emit<MoEDispatchOp>(Host &host, DispatchOp dispatch) {
  Dispatch(host, dispatch).emit();
}

} // namespace mlir::pluck::kernels
