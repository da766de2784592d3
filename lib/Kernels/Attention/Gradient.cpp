//===- Gradient.cpp - What the gradient's sweeps need ---------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The statistics take 8 lanes for each query. The transposed pattern is a
// stable sort of the entries by column, so each key lists its queries in
// ascending order, and a bisection for each key then gives its offset.
//
// The sort has shared memory, and the kernels of this file use none.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Attention/Gradient.h"

#include "Builder/Rules/AttentionScores.h"
#include "Kernels/Primitives/RowLanes.h"
#include "Kernels/Primitives/StableSort.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::pluck::kernels {

static constexpr int kThreads = 256;
static constexpr int kQueryLanes = 8;

Value emitStatistics(Host &host, const AttentionOperands &op, Value out,
                     Value dOut, Value lse, Value lseGrad) {
  Type element = getElementTypeOrSelf(out);
  Type type = getSumType(element);
  Int queries = host.elements(lse);
  Value statistics = host.scratch(type, max(2 * queries, 1));
  host.launch(
      "attention_grad_statistics",
      {ceilDiv(queries, kThreads / kQueryLanes), kThreads}, [&](Kernel &k) {
        Int query(UInt(k.globalThread()) / kQueryLanes);
        Pred exists = query < k.arg(queries);
        UInt width = k.arg32(host.dim(out, 3));
        Var<Float> sum = k.real(type, 0);
        auto addUnits = [&](int unitElements) {
          RowLanes lanes(
              k, {element, unitElements, unitElements, host.i64(kQueryLanes)});
          k.loop<UInt>(0, width, kQueryLanes * unitElements,
                       [&](const UInt &first) {
                         auto load = [&](Value array) {
                           return lanes.widen(lanes.load(
                               lanes.locate(k.input(array) +
                                            query * width.to<Int>(64) + first),
                               width - first, exists));
                         };
                         SmallVector<Float> outs = load(out);
                         sum += dot(outs, load(dOut));
                       });
        };
        k.when(
            k.flag(hasAlignedRows(host, {out, dOut})),
            [&] { addUnits(getWideUnitElements(element)); },
            [&] { addUnits(1); });
        Float delta = warpReduce(sum, 1, kQueryLanes, std::plus<Float>());
        k.when(exists & (k.lane() % kQueryLanes == 0), [&] {
          Float logSum = floatFromBits(k.input(lse)[query], type);
          Float ofLogSum = k.real(type, 0);
          if (lseGrad)
            ofLogSum =
                floatFromBits((k.input(lseGrad) + query)
                                  .loadIf(logSum != k.real(type, -INFINITY)),
                              type);
          if (std::optional<Float> sink = loadSink(k, op, query)) {
            Float rise = getSinkRise(logSum, *sink);
            logSum += rise;
            ofLogSum *= k.apply<math::ExpOp>(rise);
          }
          delta -= ofLogSum;
          Buffer numbers = k.output(statistics);
          numbers.asUnits(2 * numbers.getElementBytes())
              .store(query, pack({bitsOf(logSum), bitsOf(delta)}));
        });
      });
  return statistics;
}

namespace {
/// The patterns that are merged into that of one key head: so many heads' in
/// each of so many batches.
struct MergedPatterns {
  MergedPatterns(Host &host, const Sweep &queries)
      : isEachHeads(host.boolean(!queries.op.sharesPattern(1) &&
                                 queries.sharing.known() != 1) &
                    (queries.patternHeads > max(host.dim(queries.op.k, 1), 1))),
        heads(select(isEachHeads, queries.sharing, 1)),
        batches(queries.op.sharesKeys() ? queries.patternBatches
                                        : host.i64(1)) {}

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

Sweep emitTransposition(Host &host, const Sweep &queries) {
  MergedPatterns merged(host, queries);
  Sweep keys = swapSides(host, queries, merged);
  Int keyRows = keys.getPatternRows();
  Int queryRows = queries.getPatternRows();
  StableSort sort(host, host.getPolicies().attention, keys.getPatterns(),
                  keys.entries, keyRows, keys.merged * queryRows,
                  /*exportsValues=*/true);

  // Calls `body` with the merged head, the pattern and the entry of a pair.
  auto locate = [&](Kernel &k, const Int &segment, const Int &i, auto body) {
    Division at = {UInt(k.i64(0)), UInt(i)};
    if ((merged.batches * merged.heads).known() != 1)
      at = k.divide(UInt(i), queries.entries);
    Division source = {UInt(k.i64(0)), at.quotient};
    if (merged.batches.known() != 1)
      source = k.divide(at.quotient, merged.heads);
    Int batch(source.quotient), head(source.remainder);
    Int pattern = batch * k.arg(queries.patternHeads) +
                  segment * k.arg(merged.heads) + head;
    return body(batch * k.arg(queries.headsPerBatch) + head,
                PatternReader(k, queries, pattern, k.getI64Type()),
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
      });
  keys.columns = sort.getValues();

  Int count = keys.getPatterns() * (keyRows + 1);
  keys.offsets = host.scratch(host.getCountType(keys.entries), max(count, 1));
  host.launchEach("attention_grad_offsets", count,
                  [&](Kernel &k, const Int &i) {
                    UInt perPattern(k.arg(keyRows + 1));
                    Int offset = sort.countBelow(k, Int(UInt(i) / perPattern),
                                                 Int(UInt(i) % perPattern));
                    Buffer offsets = k.output(keys.offsets);
                    offsets.store(i, offset.to<UInt>(offsets.getElementType()));
                  });
  return keys;
}

} // namespace mlir::pluck::kernels
