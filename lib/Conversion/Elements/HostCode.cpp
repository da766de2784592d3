//===- HostCode.cpp - What the host runs, and what it cannot --------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/Elements/ElementBuilder.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Transforms/RegionUtils.h"
#include "pluck/Dialect/Pluck/IR/HostOps.h"

using namespace mlir;
using namespace mlir::pluck;

/// Whether the regions of `op` hold the host's code, if `op` itself is in that.
/// A branch on scalars alone can also be part of an element's computation.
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
        llvm::any_of(inner->getOperands(),
                     [&](Value x) { return contains(x); })));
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
      Operation *copy = OpBuilder::atBlockBegin(&region.front())
                            .clone(*value.getDefiningOp());
      replaceAllUsesInRegionWith(
          value, copy->getResult(cast<OpResult>(value).getResultNumber()),
          region);
      changed = true;
    }
  }
}

static Float negate(const Float &x) {
  return x.builder().apply<arith::NegFOp>(x);
}

static Float roundDown(const Float &x) {
  kernels::Builder &b = x.builder();
  // Every larger float is an integer.
  Pred isSmall = (x < int64_t(1) << 53) & (x > -(int64_t(1) << 53));
  Int whole(b, arith::FPToSIOp::create(b, b.getI64Type(),
                                       select(isSmall, x, 0).get()));
  Float cut = whole.to<Float>(x.type());
  return select(isSmall & (cut != x), select(cut > x, cut - 1, cut), x);
}

void pluck::expandForHost(Operation *op, DeviceScalars &deviceScalars) {
  if (!isa<math::AbsIOp, math::CeilOp, math::FloorOp, math::TruncOp>(op) ||
      !isHostScalar(op->getResult(0).getType()) ||
      deviceScalars.contains(op->getOperand(0)))
    return;
  Operation *outer = findHostOp(op);
  if (outer != op && !isa<scf::IfOp>(outer))
    return;
  {
    ElementBuilder b(op);
    Float x(b, op->getOperand(0));
    Value result;
    if (isa<math::AbsIOp>(op)) {
      result = max(Int(x), 0 - Int(x)).get();
    } else {
      Float down = roundDown(x), up = negate(roundDown(negate(x)));
      result = isa<math::TruncOp>(op)
                   ? select(x < 0, up, down).get()
                   : (isa<math::CeilOp>(op) ? up : down).get();
    }
    op->getResult(0).replaceAllUsesWith(result);
  }
  op->erase();
}
