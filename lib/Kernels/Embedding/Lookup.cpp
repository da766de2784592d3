//===- Lookup.cpp - Lookups and bags --------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A lookup is one launch of the wide row copy, in which a lane reads and checks
// the id of one of its warp's rows. Bags are the segmented sum.
//
// Shared memory: the copy's slots, if the rows are misaligned.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Embedding/Bags.h"
#include "Kernels/Emitters.h"
#include "Kernels/Primitives/RowCopy.h"

namespace mlir::pluck::kernels {

template <>
void emit<EmbeddingLookupOp>(Host &host, DispatchOp) {
  Bags bags(host);
  RowArrays arrays = {bags.op.table, host.getBatch().pickOutput(0),
                      getRowBytes(host, bags.op.table)};
  const EmbeddingPolicy &policy = host.getPolicies().embedding;
  RowSplit split = RowSplit::ofGather(policy, bags.ids, arrays.rowBytes);
  Launch shape = {split.getBlocks(), policy.copyThreads};
  shape.residentThreads = policy.lookupResidentThreads;
  shape.sharedBytes = arrays.getStageBytes(host, policy);
  host.launch("embedding_lookup", shape, [&](Kernel &k) {
    WarpRowCopy copy(host, k, split);
    copy.stageIn(k.dynamicShared());
    Var<Int> row = k.i64(-1);
    k.when(copy.hasRow(), [&] { row = bags.readRow(k, copy.getRow()); });
    copy.copyPiece(arrays, row);
  });
}

void emitBags(Host &host, const Policy &policy, StringRef name,
              DispatchOp dispatch) {
  Bags bags(host);
  Reduction reduction = {bags.op.mode == BagMode::Max ? Reduction::Max
                                                      : Reduction::Sum,
                         bags.op.table, host.getBatch().pickOutput(0),
                         static_cast<bool>(bags.op.weights)};
  if (bags.isMean.known() != 0)
    reduction.kind = Reduction::Mean;
  reduction.divides = bags.isMean;
  if (!dispatch.getStore().empty())
    reduction.fused = dispatch;
  emitSegmentedSum(host, policy, name, bags, reduction);
}

template <>
void emit<EmbeddingBagOp>(Host &host, DispatchOp dispatch) {
  emitBags(host, host.getPolicies().embedding, "embedding_bag", dispatch);
}

} // namespace mlir::pluck::kernels
