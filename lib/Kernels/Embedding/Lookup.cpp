//===- Lookup.cpp - Lookups, bags and combines ----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A lookup is one launch of the wide row copy, in which a lane reads and checks
// the id of one of its warp's rows. Bags and MoE's combine are the segmented
// sum.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Collectives/RowCopy.h"
#include "Kernels/Embedding/Bags.h"
#include "Kernels/Emitters.h"
#include "pluck/Dialect/Pluck/IR/CombineOps.h"

namespace mlir::pluck::kernels {

template <>
void emit<EmbeddingLookupOp>(Host &host, DispatchOp dispatch) {
  Bags bags(host, BagOperands::of(dispatch.getAs<EmbeddingLookupOp>()));
  RowArrays arrays = {bags.op.table, dispatch.getOutputs()[0],
                      getRowBytes(host, bags.op.table)};
  RowSplit split = RowSplit::ofGather(bags.ids, arrays.rowBytes);
  Launch shape = {split.getBlocks(), RowSplit::kThreads};
  shape.residentThreads = 1024;
  host.launch("embedding_lookup", shape, [&](Kernel &k) {
    WarpRowCopy copy(host, k, split);
    Var<Int> row = k.i64(-1);
    k.when(copy.hasRow(), [&] { row = bags.readRow(k, copy.getRow()); });
    copy.copyPiece(arrays, row);
  });
}

template <typename OpTy>
static void emitBags(Host &host, StringRef name, DispatchOp dispatch) {
  static constexpr Reduction::Kind kKinds[] = {Reduction::Sum, Reduction::Mean,
                                               Reduction::Max};
  BagOperands op = BagOperands::of(dispatch.getAs<OpTy>());
  Reduction reduction = {kKinds[static_cast<int>(op.mode)], op.table,
                         dispatch.getOutputs()[0],
                         static_cast<bool>(op.weights)};
  if (!dispatch.getStore().empty())
    reduction.fused = dispatch;
  emitSegmentedSum(host, name, Bags(host, op), reduction);
}

template <>
void emit<EmbeddingBagOp>(Host &host, DispatchOp dispatch) {
  emitBags<EmbeddingBagOp>(host, "embedding_bag", dispatch);
}

template <>
void emit<MoECombineOp>(Host &host, DispatchOp dispatch) {
  emitBags<MoECombineOp>(host, "moe_combine", dispatch);
}

} // namespace mlir::pluck::kernels
