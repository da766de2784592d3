//===- Gradient.cpp - Gradients of lookups, bags and combines -------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A table's gradient sorts the ids, and is then the segmented sum of their
// bags' gradients. An update is the same sum, with an optimizer as its
// epilogue. A sparse gradient numbers the distinct rows in between. A mean
// first counts each bag's rows, and a maximum first finds each column's winner.
//
// The weights' gradient gives each id a group of lanes for its dot product.
//
// The sort and the prefix sums have shared memory, and the kernels of this file
// use none.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Embedding/Bags.h"
#include "Kernels/Emitters.h"
#include "Kernels/Primitives/PrefixSums.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::pluck::kernels {

static constexpr int kThreads = 256;

namespace {
class GradientRows final : public SortedIds {
public:
  /// `results` are the dense gradient, or the three of a sparse one.
  GradientRows(Host &host, const Bags &bags, ValueRange results);

  Int findSegment(Kernel &k, const Int &entry,
                  const EntryRange &) const override {
    Int row = getRow(k, entry);
    return distinct ? select(row < 0, -1,
                             distinct->getSums(k).loadIndex(entry + 1) - 1)
                    : row;
  }
  SegmentEntry readEntry(Kernel &k, const Int &entry) const override;
  Pred isEmpty(Kernel &k, const Int &segment) const override {
    return distinct ? segment >= distinct->getSums(k).loadIndex(k.arg(entries))
                    : SortedIds::isEmpty(k, segment);
  }
  UInt check(Kernel &k, const Int &i) const override {
    bags.check(k, i);
    return k.u32(0);
  }

private:
  /// For a mean: the positions that have a row.
  std::optional<PrefixSums> counted;
  /// For a sparse gradient: the sorted ids that are the first of their row.
  std::optional<PrefixSums> distinct;
};
} // namespace

GradientRows::GradientRows(Host &host, const Bags &bags, ValueRange results)
    : SortedIds(host, bags) {
  checks = bags.checks;
  Type type = host.getCountType(entries);
  if (bags.isMean.known() != 0) {
    PrefixSums &sums = counted.emplace(host, entries, entries, type);
    host.when(bags.isMean, [&] {
      sums.run([&](Kernel &k, const Int &position) {
        return (bags.readRow(k, position) >= 0).to<Int>(64);
      });
    });
  }
  if (results.size() == 1)
    return;
  segments = entries;
  distinct.emplace(host, entries, entries, type)
      .run(
          [&](Kernel &k, const Int &i) {
            return (getRowAtEdge(k, i, -1) >= 0).to<Int>(64);
          },
          [&](Kernel &k, const Int &i, const Int &before, const Int &total) {
            Buffer rowIds = k.output(results[0]);
            Int row = getRowAtEdge(k, i, -1);
            k.when(row >= 0, [&] {
              rowIds.store(before, row.to<UInt>(rowIds.getElementType()));
            });
            k.when(i >= total, [&] { rowIds.store(i, -1); });
          },
          results[2]);
}

SegmentEntry GradientRows::readEntry(Kernel &k, const Int &entry) const {
  SegmentEntry read = SortedIds::readEntry(k, entry);
  if (!counted)
    return read;
  const PrefixSums &sums = *counted;
  Var<Float> weight = read.weight;
  k.when(k.flag(bags.isMean), [&] {
    EntryRange bag = bags.getRange(k, read.row);
    Int before = sums.getSums(k).loadIndex(bag.begin);
    weight =
        1 /
        (sums.getSums(k).loadIndex(bag.end) - before).to<Float>(weight.type());
  });
  read.weight = weight;
  return read;
}

/// With an optimizer, the one result is its table.
static void sumByRow(Host &host, StringRef name, const Bags &bags,
                     ValueRange results, Optimizer *optimizer) {
  const BagOperands &op = bags.op;
  Reduction sum = {bags.scalesByFrequency.known() == 0 ? Reduction::Sum
                                                       : Reduction::Mean,
                   op.grad, results[results.size() / 2],
                   op.weights || bags.isMean.known() != 0, bags.ids};
  sum.divides = bags.scalesByFrequency;
  sum.optimizer = optimizer;
  if (op.mode == BagMode::Max) {
    sum.winners = host.scratch(host.getCountType(bags.ids),
                               max(host.elements(op.grad), 1));
    emitSegmentedSum(host, host.getPolicies().embedding, "embedding_winners",
                     bags,
                     {Reduction::ArgMax, op.table, sum.winners,
                      /*isWeighted=*/false, bags.ids});
  }
  GradientRows rows(host, bags, results);
  rows.writesEmpty = host.boolean(!optimizer);
  emitSegmentedSum(host, host.getPolicies().embedding, name, rows, sum);
}

void emitTableGradient(Host &host, DispatchOp dispatch) {
  SmallVector<Value> results;
  for (unsigned i = 0; i < dispatch.getOutputs().size(); ++i)
    results.push_back(host.getBatch().pickOutput(i));
  sumByRow(host, "embedding_grad", Bags(host), results, nullptr);
}

void emitStep(Host &host, StringRef name) {
  Bags bags(host);
  Optimizer optimizer(host, bags.op);
  sumByRow(host, name, bags, bags.op.table, &optimizer);
}

void emitWeightsGradient(Host &host) {
  Bags bags(host);
  const BagOperands &op = bags.op;
  Value result = host.getBatch().pickOutput(0);
  chooseUnit(
      host, getSlabLayout(host, op.grad), {op.grad, op.table},
      [&](const RowLayout &layout) {
        host.launch(
            "embedding_weights_grad",
            {ceilDiv(max(bags.ids * layout.lanes, bags.checks), kThreads),
             kThreads},
            [&](Kernel &k) {
              if (op.offsets)
                k.when(k.globalThread() < k.arg(bags.checks),
                       [&] { bags.check(k, k.globalThread()); });
              RowLanes lanes(k, layout);
              Int position(UInt(k.globalThread()) / lanes.getCount().to(64));
              Pred exists = position < k.arg(bags.ids);
              Var<Float> sum = lanes.getZeros().front();
              k.when(exists, [&] {
                Int row = bags.readRowInBag(k, position);
                k.when(row >= 0, [&] {
                  Int bag = bags.findBag(k, position);
                  Slab::forEach(
                      lanes, k.arg(host.dim(op.grad, 1)),
                      [&](const Slab &slab) {
                        SmallVector<Float> gradient = slab.in(op.grad).load(
                            k.input(op.grad), bag, k.boolean(true));
                        sum += dot(gradient, slab.load(k.input(op.table), row,
                                                       k.boolean(true)));
                      });
                });
              });
              Float total = lanes.reduce(Float(sum)).front();
              k.when(exists & (lanes.getLaneInGroup() == 0), [&] {
                k.output(result).store(
                    position, bitsOf(total.to(getElementTypeOrSelf(result))));
              });
            });
      });
}

template <>
void emit<EmbeddingLookupGradOp>(Host &host, DispatchOp dispatch) {
  emitTableGradient(host, dispatch);
}
template <>
void emit<EmbeddingLookupSparseGradOp>(Host &host, DispatchOp dispatch) {
  emitTableGradient(host, dispatch);
}
template <>
void emit<EmbeddingBagGradOp>(Host &host, DispatchOp dispatch) {
  emitTableGradient(host, dispatch);
}
template <>
void emit<EmbeddingBagSparseGradOp>(Host &host, DispatchOp dispatch) {
  emitTableGradient(host, dispatch);
}
template <>
void emit<EmbeddingBagWeightsGradOp>(Host &host, DispatchOp) {
  emitWeightsGradient(host);
}

} // namespace mlir::pluck::kernels
