//===- Branches.h - The host's branches as loops --------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A tensor keeps one buffer through a loop, and the plan knows its size. So
// this leaves the later passes only one kind of control flow.
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_DIALECT_PLUCK_TRANSFORMS_BRANCHES_H
#define PLUCK_LIB_DIALECT_PLUCK_TRANSFORMS_BRANCHES_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::pluck {

/// Replaces `op` by a loop for each side, which runs once or never. Scalars and
/// checks move before the loops, so they must be harmless on the side that is
/// not taken. `sizes` has the sizes of each tensor, and gets those of the
/// results.
LogicalResult convertBranch(scf::IfOp op,
                            DenseMap<Value, SmallVector<Value>> &sizes);

} // namespace mlir::pluck

#endif // PLUCK_LIB_DIALECT_PLUCK_TRANSFORMS_BRANCHES_H
