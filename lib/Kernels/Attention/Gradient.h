//===- Gradient.h - What the gradient's sweeps need -----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_ATTENTION_GRADIENT_H
#define PLUCK_LIB_KERNELS_ATTENTION_GRADIENT_H

#include "Kernels/Attention/Plan.h"

namespace mlir::pluck::kernels {

/// Computes `Sweep::statistics`, in the workspace. `lseGrad` may be null.
Value emitStatistics(Host &host, const AttentionOperands &op, Value out,
                     Value dOut, Value lse, Value lseGrad);

/// Transposes the pattern of a sweep over queries, in the workspace, and gives
/// the sweep over keys without its results.
/// `plan` is null, or that of `queries`, which was made where `isPlanned`.
Sweep emitTransposition(Host &host, const Sweep &queries, const TilePlan *plan,
                        const Pred &isPlanned);

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_ATTENTION_GRADIENT_H
