//===- Update.cpp - Changes rows of a table -------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each op sorts its ids, which leaves every row one owner. Renorm gives the
// first id of a row a group of lanes, which reads the row twice for its norm
// and again to scale it. Adding and Adagrad are Gradient.cpp's sum. Setting
// marks the last id of each row, and the wide row copy scatters those values.
//
// Shared memory: that of the sort, the sum and the copy. Renorm uses none.
//
//===----------------------------------------------------------------------===//

#include "Builder/Rules/Norm.h"
#include "Kernels/Embedding/Bags.h"
#include "Kernels/Emitters.h"
#include "Kernels/Primitives/RowCopy.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::pluck::kernels {

static constexpr int kThreads = 256;

template <>
void emit<EmbeddingRenormOp>(Host &host, DispatchOp dispatch) {
  auto op = dispatch.getAs<EmbeddingRenormOp>();
  Bags bags(host);
  SortedIds sorted(host, bags);
  NormLimit limit = NormLimit::of(op);
  Value table = bags.op.table;
  chooseUnit(
      host, getSlabLayout(host, table), table, [&](const RowLayout &layout) {
        host.launch(
            "embedding_renorm",
            {ceilDiv(bags.ids * layout.lanes, kThreads), kThreads},
            [&](Kernel &k) {
              RowLanes lanes(k, layout);
              Buffer rows = k.output(table);
              Int i(UInt(k.globalThread()) / lanes.getCount().to(64));
              Var<Int> row = k.i64(-1);
              k.when(i < k.arg(bags.ids),
                     [&] { row = sorted.getRowAtEdge(k, i, -1); });
              auto forEachSlab =
                  [&](function_ref<void(const Slab &, SmallVector<Float>)>
                          body) {
                    k.when(row >= 0, [&] {
                      Slab::forEach(
                          lanes, k.arg(host.dim(table, 1)),
                          [&](const Slab &slab) {
                            body(slab, slab.load(rows, row, k.boolean(true)));
                          });
                    });
                  };

              auto reduceRow = [&](NormLimit::Map map,
                                   NormLimit::Combine combine) {
                Var<Float> mine = lanes.getZeros().front();
                forEachSlab([&](const Slab &, ArrayRef<Float> numbers) {
                  for (const Float &x : numbers)
                    mine = combine(mine, map(x));
                });
                return Float(lanes.reduce(Float(mine), combine).front());
              };
              limit.apply(reduceRow, [&](NormLimit::Map scale) {
                forEachSlab([&](const Slab &slab, ArrayRef<Float> numbers) {
                  slab.store(rows, row, llvm::map_to_vector(numbers, scale));
                });
              });
            });
      });
}

static void emitSet(Host &host) {
  Bags bags(host);
  SortedIds sorted(host, bags);
  Value destinations = host.scratch(host.getI64Type(), sorted.entries);
  host.launchEach(
      "embedding_set_owners", sorted.entries, [&](Kernel &k, const Int &i) {
        Int row = sorted.getRowAtEdge(k, i, 1);
        k.output(destinations).store(sorted.getPosition(k, i), UInt(row));
      });
  RowArrays arrays = {bags.op.grad, bags.op.table,
                      getRowBytes(host, bags.op.table)};
  RowSplit split = RowSplit::ofGather(host.getPolicies().embedding,
                                      sorted.entries, arrays.rowBytes);
  Launch shape = {split.getBlocks(), split.policy.copyThreads};
  shape.sharedBytes = arrays.getStageBytes(host, split.policy);
  host.launch("embedding_set", shape, [&](Kernel &k) {
    auto destinationOf = [&](const Int &position, const Int &) {
      return k.input(destinations).loadIndex(position);
    };
    WarpRowCopy copy(host, k, split);
    copy.stageIn(k.dynamicShared());
    copy.scatterBy(k.i64(1), destinationOf);
    copy.copyPiece(arrays, copy.getRow());
  });
}

template <>
void emit<EmbeddingUpdateOp>(Host &host, DispatchOp dispatch) {
  if (dispatch.getAs<EmbeddingUpdateOp>().getMode() == UpdateMode::Set)
    return emitSet(host);
  emitStep(host, "embedding_add");
}

template <>
void emit<EmbeddingAdagradOp>(Host &host, DispatchOp) {
  emitStep(host, "embedding_adagrad");
}

template <>
void emit<StepOp>(Host &host, DispatchOp) {
  emitStep(host, "embedding_step");
}

} // namespace mlir::pluck::kernels
