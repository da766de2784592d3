//===- HostCode.cpp - What the host runs, and what it cannot --------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/Elements/ElementBuilder.h"
#include "pluck/Dialect/Pluck/IR/HostOps.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::pluck;

/// Whether the regions of `op` hold the host's code, if `op` itself is in that. A
/// branch on scalars alone can also be part of an element's computation.
static bool holdsHostCode(Operation *op) {
  auto needsHost = [](Operation *inner) {
    return WalkResult(failure(
        isa<cf::AssertOp, RequireOp>(inner) ||
        llvm::any_of(inner->getResultTypes(), llvm::IsaPred<TensorType>)));
  };
  return isa<scf::ForOp>(op) ||
         (isa<scf::IfOp>(op) &&
          op->walk<WalkOrder::PreOrder>(needsHost).wasInterrupted());
}

Operation *pluck::findHostOp(Operation *op) {
  Operation *found = op;
  for (Operation *parent = op->getParentOp(); !isa<func::FuncOp>(parent);
       parent = parent->getParentOp())
    if (!holdsHostCode(parent))
      found = parent;
  return found;
}

bool DeviceScalars::contains(Value scalar) {
  Operation *op = scalar.getDefiningOp();
  if (!op || isa<TensorType>(scalar.getType()) || isa<tensor::DimOp>(op) ||
      holdsHostCode(op))
    return false;
  if (auto found = known.find(scalar); found != known.end())
    return found->second;
  auto needsDevice = [&](Operation *inner) {
    return WalkResult(failure(
        !(isa<scf::IfOp, scf::YieldOp>(inner) || isHostArithmetic(inner)) ||
        llvm::any_of(inner->getOperands(), [&](Value x) { return contains(x); })));
  };
  bool result = op->walk(needsDevice).wasInterrupted();
  return known[scalar] = result;
}

void DeviceScalars::sinkInto(Operation *op) {
  Region &region = op->getRegion(0);
  for (bool changed = true; changed;) {
    changed = false;
    SetVector<Value> captured;
    getUsedValuesDefinedAbove(region, captured);
    for (Value value : captured) {
      if (!contains(value) || !isMemoryEffectFree(value.getDefiningOp()) ||
          isa<func::CallOp>(value.getDefiningOp()))
        continue;
      Operation *copy =
          OpBuilder::atBlockBegin(&region.front()).clone(*value.getDefiningOp());
      replaceAllUsesInRegionWith(
          value, copy->getResult(cast<OpResult>(value).getResultNumber()), region);
      changed = true;
    }
  }
}
