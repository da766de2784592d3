//===- ListMerge.cpp - Merging the parts of lists -------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A thread takes 4 columns of one row of the result. If there are many parts,
// up to 8 lanes of a warp share them out, and then merge by shuffles. The order
// depends only on the number of parts.
//
// No shared memory.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Attention/Lists.h"
#include "Kernels/Primitives/OnlineSoftmax.h"
#include <numbers>

namespace mlir::pluck::kernels {

static constexpr int kThreads = 128, kColumns = 4;
/// The parts that a lane loads together.
static constexpr int kInFlight = 4;

/// The states of some parts of a row, each `step` after the last. A part past
/// the end has one that adds nothing.
static SmallVector<SmallVector<Float>, kInFlight>
loadStates(Kernel &k, const ListPlan &plan, const Int &row, const Int &column,
           const Int &first, const Int &step) {
  auto toFloats = [&](const UInt &unit) {
    return llvm::map_to_vector(unpack(unit, 32), [&](const UInt &bits) {
      return floatFromBits(bits, k.getF32Type());
    });
  };
  Int last = k.arg(plan.parts - 1);
  SmallVector<SmallVector<Float>, kInFlight> states;
  for (int i = 0; i < kInFlight; ++i)
    states.push_back(toFloats(plan.locateTotals(k, k.input(plan.totals), row,
                                                min(first + i * step, last))
                                  .load()));
  for (auto [i, state] : llvm::enumerate(states)) {
    Int part = first + i * step;
    state[1] = select(part <= last, state[1], 0);
    Buffer sums = plan.locateSums(k, k.input(plan.sums), row, part) + column;
    llvm::append_range(
        state, toFloats(sums.asUnits(4 * kColumns).loadIf(!(state[1] == 0))));
  }
  return states;
}

void ListPlan::launchMerge() const {
  Int groups = ceilPowerOfTwo(clamp(ceilDiv(parts, kInFlight), 1, 8));
  Int lanes = kWarpSize / groups, inRow = sweep.widths[1] / kColumns;
  Int items = sweep.getHeads() * sweep.rows * inRow;
  host.launch(
      "attention_lists_merge", {ceilDiv(items * groups, kThreads), kThreads},
      [&](Kernel &k) {
        Division lane = k.divideSmall(k.lane(), lanes);
        Int item =
            Int(k.globalWarp()) * k.arg(lanes) + lane.remainder.to<Int>(64);
        Division at = k.divide(UInt(min(item, k.arg(items - 1))), inRow);
        Int row(at.quotient), column = Int(at.remainder) * kColumns;

        OnlineSoftmax softmax(k.real(k.getF32Type(), std::numbers::log2e),
                              kColumns);
        k.loop<Int>(lane.quotient.to<Int>(64), k.arg(parts),
                    k.arg(groups * kInFlight), [&](const Int &first) {
                      for (ArrayRef<Float> state : loadStates(
                               k, *this, row, column, first, k.arg(groups)))
                        softmax.merge(state);
                    });
        mergeLaneGroups(k, softmax, k.arg32(groups), k.arg32(lanes));

        k.when((item < k.arg(items)) & (lane.quotient == 0), [&] {
          Value out = sweep.results[0];
          SmallVector<UInt> pairs =
              roundTile({softmax.getResult(loadSink(k, sweep.op, row))},
                        sweep.op.getElementType())[0];
          (k.locateRow(k.output(out), out, row) + column)
              .asUnits(2 * kColumns)
              .store(pack(pairs));
          if (Value lse = sweep.results[1])
            k.when(column == 0, [&] {
              k.output(lse).store(row, bitsOf(softmax.getLogSum()));
            });
        });
      });
}

} // namespace mlir::pluck::kernels
