//===- Copy.cpp - A tensor into a result ----------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The whole tensor is one row of the wide row copy.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Collectives/RowCopy.h"
#include "Kernels/Emitters.h"

namespace mlir::pluck::kernels {

void emitCopy(Host &host, Value source, Value destination) {
  Type element = cast<MemRefType>(source.getType()).getElementType();
  Int bytes = host.elements(source) * (getStorageType(element).getWidth() / 8);
  RowSplit split(min(bytes, 1), bytes, /*warpBytes=*/0);
  host.launch("copy", {split.getBlocks(), RowSplit::kThreads}, [&](Kernel &k) {
    WarpRowCopy(host, k, split)
        .copyPiece({source, destination, bytes}, k.i64(0));
  });
}

} // namespace mlir::pluck::kernels
