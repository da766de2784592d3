//===- Fusion.h - Shared by the two fusion passes -------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_TRANSFORMS_FUSION_FUSION_H
#define PLUCK_LIB_TRANSFORMS_FUSION_FUSION_H

#include "Dialect/Pluck/IR/Internal/DispatchOps.h"
#include "Dialect/Pluck/IR/Internal/Elements.h"

namespace mlir::pluck {

/// A larger body is not worth the registers and the time to compile it.
inline constexpr int kMaxFusedOps = 400;

/// Says what was fused and what was not, if that is wanted.
struct Remarks {
  void fused(Operation *op, const Twine &where) const {
    if (isOn)
      emitRemark(op->getLoc()) << "fused into " << where;
  }
  /// Gives false.
  bool notFused(Operation *op, const Twine &reason) const {
    if (isOn)
      emitRemark(op->getLoc()) << "not fused: " << reason;
    return false;
  }

  bool isOn;
};

/// The element op in whose body `op` lies, or null.
inline linalg::GenericOp findEnclosingElementOp(Operation *op) {
  auto outer = op->getParentOfType<linalg::GenericOp>();
  return outer && marks::kElements.isOn(outer) ? outer : nullptr;
}

/// Makes an op read a slice or a transpose where it lies, and gives whether it
/// does. `reader` names the op in remarks.
bool viewInput(OpOperand &input, StringRef reader, const Remarks &remarks);

/// Makes attention read and write slices and transposes where they lie. Unless
/// it is a dispatch, it only reads them so.
void useViews(Operation *attention, const Remarks &remarks);

/// Makes the lookups and bags of the concatenation that starts with `first`
/// write their parts themselves.
void writePartsInPlace(InsertOp first, const Remarks &remarks);

} // namespace mlir::pluck

#endif // PLUCK_LIB_TRANSFORMS_FUSION_FUSION_H
