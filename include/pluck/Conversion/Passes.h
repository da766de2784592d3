//===- Passes.h - Conversions out of Pluck --------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_CONVERSION_PASSES_H
#define PLUCK_CONVERSION_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Pass/Pass.h"

namespace mlir::pluck {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "pluck/Conversion/Passes.h.inc"

/// The start of the name of each `gpu.module` that holds Pluck's kernels.
inline constexpr StringLiteral kKernelModule = "pluck_kernels";

/// The patterns of `--raise-to-pluck`, for a greedy driver. They create ops of
/// pluck, arith, linalg and tensor.
void populateRaiseToPluckPatterns(RewritePatternSet &patterns);

/// The patterns of `--convert-pluck-to-linalg`, for any driver. They create ops
/// of arith, linalg, math, scf and tensor. With `reportFaults`, an op that has
/// a fault site calls `@pluck_report_fault`, which the caller declares.
void populatePluckToLinalgPatterns(RewritePatternSet &patterns,
                                   bool reportFaults = false);

/// Gives ShardingInterface to the ops that can be cut along some dimension.
void registerShardingModels(DialectRegistry &registry);

} // namespace mlir::pluck

#endif // PLUCK_CONVERSION_PASSES_H
