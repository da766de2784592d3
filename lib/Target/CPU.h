//===- CPU.h - From bufferized linalg to an object file -------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_TARGET_CPU_H
#define PLUCK_LIB_TARGET_CPU_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

#include <string>

namespace mlir::pluck {

/// Moves each element op and product into a function, which all ops that are
/// alike share. LLVM's time then does not grow with a model's layers.
void outlineComputations(ModuleOp module);

/// Turns each marked product into parallel loops over packed blocks, around a
/// tile that stays in vector registers.
LogicalResult lowerProducts(ModuleOp module);

/// The start of the name of each function that multiplies one such tile.
inline constexpr StringLiteral kMultiplyFunction = "pluck_multiply_";

/// Turns linalg, copies and `scf.forall` into loops. Each outermost nest
/// becomes one `scf.parallel`, around an inner loop that LLVM can vectorize.
LogicalResult convertToLoops(ModuleOp module);

/// Makes every value and memref of a narrow float, or of an integer with a
/// sign, a signless integer of the same width. Conversions to and from f32
/// become integer arithmetic, so no bits of a NaN change and no helper library
/// is needed.
LogicalResult storeAsBits(ModuleOp module);

/// Notes on each access which other buffers it cannot alias. After the lowering
/// to LLVM, the second turns those notes into metadata.
void markDistinctBuffers(ModuleOp module);
void attachAliasScopes(ModuleOp module);

/// Lets each `omp.parallel` run on the calling thread alone when it has little
/// to do.
void keepSmallWorkSerial(ModuleOp module);

/// Lowers `module` in place, and gives its object file for this machine's
/// architecture. With `isNative` it may use all of this processor's
/// instructions. The functions in `symbols` get those names, and no other is
/// exported. Memrefs are passed as LLVM's lowering passes them.
FailureOr<std::string> emitObject(ModuleOp module,
                                  const llvm::StringMap<std::string> &symbols,
                                  bool isNative);

} // namespace mlir::pluck

#endif // PLUCK_LIB_TARGET_CPU_H
