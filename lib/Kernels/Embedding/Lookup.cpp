//===- Lookup.cpp - The embedding lookup ----------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// One launch of the wide row copy. A lane reads and checks the id of one of its
// warp's rows. No shared memory.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Collectives/RowCopy.h"
#include "Kernels/Emitters.h"
#include "pluck/Dialect/Pluck/IR/EmbeddingOps.h"

namespace mlir::pluck::kernels {

/// The bytes for a warp: enough to spread the cost of finding its rows, while
/// leaving a small lookup warps for every multiprocessor.
static Int chooseWarpBytes(const Int &totalBytes) {
  return min(totalBytes / (kMultiprocessors * 64), 16 * 1024);
}

template <>
void emit<EmbeddingLookupOp>(Host &host, DispatchOp dispatch) {
  auto op = dispatch.getAs<EmbeddingLookupOp>();
  bool isShard = op.getDynamicOffset() || op.getStaticOffsetAttr();
  Int firstId =
      isShard ? host.sizeClause(op.getDynamicOffset(), op.getStaticOffsetAttr())
              : host.i64(0);
  RowArrays arrays = {op.getTable(), dispatch.getOutputs()[0],
                      getRowBytes(host, op.getTable())};
  Int ids = host.elements(op.getIds());
  RowSplit split(ids, arrays.rowBytes, chooseWarpBytes(ids * arrays.rowBytes));

  Launch shape = {split.getBlocks(), RowSplit::kThreads};
  shape.residentThreads = 1024;
  host.launch("embedding_lookup", shape, [&](Kernel &k) {
    WarpRowCopy copy(host, k, split);
    Var<Int> row = k.i64(-1);
    k.when(copy.hasRow(), [&] {
      Int id = k.input(op.getIds()).loadIndex(copy.getRow());
      Int first = k.arg(firstId);
      Pred inside = (id >= first) & (UInt(id - first) <
                                     UInt(k.arg(host.dim(op.getTable(), 0))));
      row = select(inside, id - first, -1);
      if (!isShard)
        k.reportFault(!inside, EmbeddingLookupOp::BadId, copy.getRow(), id);
    });
    copy.copyPiece(arrays, row);
  });
}

} // namespace mlir::pluck::kernels
