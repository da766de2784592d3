//===- ReRouting.cpp - Tokens into expert-major order ---------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Two prefix tables say where each run starts: among the tokens, and in the
// result. A lane finds the run of its result row by bisection, and the wide row
// copy does the rest.
//
// Every block builds both tables in its shared memory, so the op takes one
// launch. With more runs than fit there, a first launch builds them in the
// workspace.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Collectives/Block.h"
#include "Kernels/Collectives/RowCopy.h"
#include "Kernels/Emitters.h"
#include "pluck/Dialect/Pluck/IR/MoEOps.h"

namespace mlir::pluck::kernels {

static constexpr int kMaxSharedRuns = 2048;

namespace {
class ReRouting {
public:
  ReRouting(Host &host, DispatchOp dispatch)
      : host(host), op(dispatch.getAs<MoEReRoutingOp>()),
        outputs(dispatch.getOutputs()), tokens(host.dim(op.getTokens(), 0)),
        ranks(host.dim(op.getCounts(), 0)),
        experts(host.dim(op.getCounts(), 1)), runs(ranks * experts) {
    bool fits32 = tokens.known().value_or(INT64_MAX) <= INT32_MAX ||
                  getElementTypeOrSelf(outputs[1]).isInteger(32) ||
                  getElementTypeOrSelf(outputs[2]).isInteger(32);
    rowType = host.getIntegerType(fits32 ? 32 : 64);
  }

  void emit();

private:
  /// Each has an entry for every run, and then the total.
  struct Tables {
    /// By rank, then expert.
    Buffer source;
    /// By expert, then rank.
    Buffer result;
    /// Wide enough for the number of a run.
    unsigned runBits;
  };

  Tables layOut(Kernel &k, const Buffer &memory, unsigned runBits) const {
    return {memory, memory + (k.arg(runs) + 1), runBits};
  }
  UInt toSourceOrder(Kernel &k, const UInt &run) const;
  void buildTables(Kernel &k, const Tables &tables);
  void writePerExpert(Kernel &k, const Tables &tables);
  Int findSource(Kernel &k, const Tables &tables, const UInt &row);
  void moveRows(Kernel &k, const Tables &tables, const RowSplit &split);

  Host &host;
  MoEReRoutingOp::Adaptor op;
  ValueRange outputs;
  Int tokens, ranks, experts, runs;
  /// Wide enough for twice the number of a row.
  Type rowType;
};
} // namespace

UInt ReRouting::toSourceOrder(Kernel &k, const UInt &run) const {
  UInt rankCount = k.arg(max(ranks, 1)).to<UInt>(run.type());
  return run % rankCount * k.arg(experts).to<UInt>(run.type()) +
         run / rankCount;
}

void ReRouting::buildTables(Kernel &k, const Tables &tables) {
  UInt count = k.arg(runs).to<UInt>(tables.runBits);
  Int limit = k.arg(tokens);
  Buffer counts = k.input(op.getCounts());
  auto build = [&](const Buffer &table,
                   function_ref<UInt(const UInt &)> lengthOf,
                   function_ref<void(const UInt &, const UInt &)> check) {
    // Sums stop at the last token, which cuts off the runs that pass it.
    UInt total = blockExclusiveScan(
        k, count, rowType, lengthOf,
        [&](const UInt &a, const UInt &b) {
          return min(a + b, limit.to<UInt>(rowType));
        },
        [&](const UInt &run, const UInt &start, const UInt &) {
          table.store(run, start);
          check(run, start);
        });
    k.when(k.thread() == 0, [&] { table.store(count, total); });
    k.barrier();
  };

  build(
      tables.source,
      [&](const UInt &run) {
        return clamp(counts.loadIndex(run), 0, limit).to<UInt>(rowType);
      },
      [&](const UInt &run, const UInt &start) {
        k.when(k.block() == 0, [&] {
          Int length = counts.loadIndex(run);
          Int at = run.to<Int>(64);
          k.reportFault(length < 0, MoEReRoutingOp::NegativeCount, at, length);
          k.reportFault(length > limit - start.to<Int>(64),
                        MoEReRoutingOp::TooManyRows, at, length);
        });
      });
  build(
      tables.result,
      [&](const UInt &run) {
        Buffer start = tables.source + toSourceOrder(k, run);
        UInt end = start[1];
        return end - start.load();
      },
      [](const UInt &, const UInt &) {});
}

void ReRouting::writePerExpert(Kernel &k, const Tables &tables) {
  Buffer perExpert = k.output(outputs[2]);
  k.when(k.block() == 0, [&] {
    k.loop<Int>(k.thread().to<Int>(64), k.arg(experts), RowSplit::kThreads,
                [&](const Int &expert) {
                  UInt rows = tables.result[(expert + 1) * k.arg(ranks)];
                  if (!op.getCumulative())
                    rows -= tables.result[expert * k.arg(ranks)];
                  perExpert.store(expert, rows.to(perExpert.getElementType()));
                });
  });
}

/// The token that goes to `row`, or -1 past the last run.
Int ReRouting::findSource(Kernel &k, const Tables &tables, const UInt &row) {
  UInt count = k.arg(runs).to<UInt>(tables.runBits);
  Var<Int> source = k.i64(-1);
  k.when(row < tables.result[count], [&] {
    // The last run that starts at `row` or before it.
    UInt run =
        findLast(count, [&](const UInt &i) { return tables.result[i] <= row; });
    UInt inRun = row - tables.result[run];
    source = (tables.source[toSourceOrder(k, run)] + inRun).to<Int>(64);
  });
  return source;
}

void ReRouting::moveRows(Kernel &k, const Tables &tables,
                         const RowSplit &split) {
  writePerExpert(k, tables);
  WarpRowCopy copy(host, k, split);
  Buffer index = k.output(outputs[1]);
  Var<Int> source = k.i64(-1);
  k.when(copy.hasRow(), [&] {
    Int row = copy.getRow();
    source = findSource(k, tables, row.to<UInt>(rowType));
    // The rows past the last run are the same on both sides.
    Pred scatters =
        k.boolean(op.getIdxType() == IdxType::Scatter) & (source >= 0);
    k.when(copy.isFirstPiece(), [&] {
      index.store(
          select(scatters, source, row),
          select(scatters, row, source).to<UInt>(index.getElementType()));
    });
  });
  copy.copyPiece(
      {op.getTokens(), outputs[0], getRowBytes(host, op.getTokens())}, source);
  if (Value scales = op.getScales())
    copy.copyWhole({scales, outputs[3], getRowBytes(host, scales)}, source);
}

void ReRouting::emit() {
  // A block pays for the tables, so it gets as many bytes as leave two waves of
  // blocks for the chip.
  Int rowBytes = getRowBytes(host, op.getTokens());
  RowSplit split(tokens, rowBytes, tokens * rowBytes / (kMultiprocessors * 64));
  Launch shape = {max(split.getBlocks(), 1), RowSplit::kThreads};
  shape.residentThreads = 1024;

  Pred fits = runs <= kMaxSharedRuns;
  Int entries = 2 * (runs + 1);
  Value scratch = host.scratch(rowType, select(fits, 0, entries));
  host.when(
      fits,
      [&] {
        Launch withTables = shape;
        withTables.sharedBytes =
            entries * (rowType.getIntOrFloatBitWidth() / 8);
        host.launch("moe_re_routing", withTables, [&](Kernel &k) {
          Tables tables = layOut(k, k.dynamicShared().as(rowType), 32);
          buildTables(k, tables);
          moveRows(k, tables, split);
        });
      },
      [&] {
        host.launch("moe_re_routing_tables", {host.i64(1), 1024},
                    [&](Kernel &k) {
                      buildTables(k, layOut(k, k.output(scratch), 64));
                    });
        host.launch("moe_re_routing_rows", shape, [&](Kernel &k) {
          moveRows(k, layOut(k, k.input(scratch), 64), split);
        });
      });
}

template <>
void emit<MoEReRoutingOp>(Host &host, DispatchOp dispatch) {
  ReRouting(host, dispatch).emit();
}

} // namespace mlir::pluck::kernels
