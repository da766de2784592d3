//===- DispatchOps.cpp - The input of the kernel emitters -----------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "pluck/Dialect/Pluck/IR/DispatchOps.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/Verifier.h"
#include "pluck/Dialect/Pluck/IR/TopKOps.h"

using namespace mlir;
using namespace mlir::pluck;

static Type asTensor(Type type) {
  if (auto memref = dyn_cast<MemRefType>(type))
    return RankedTensorType::get(memref.getShape(), memref.getElementType());
  return type;
}

/// Builds the public op on the side, and lets its own verifier judge.
static LogicalResult verifyAsPublicOp(DispatchOp op) {
  auto name = RegisteredOperationName::lookup(op.getKind(), op.getContext());
  if (!name || !name->hasInterface<OperatorInterface>())
    return op.emitOpError() << "requires the name of a public op, but found "
                            << op.getKindAttr();
  Block block;
  OperationState state(op.getLoc(), *name);
  for (Type type : op.getInputs().getTypes())
    state.addOperands(block.addArgument(asTensor(type), op.getLoc()));
  for (Type type : op.getOutputs().getTypes())
    state.addTypes(asTensor(type));
  OwningOpRef<Operation *> publicOp = Operation::create(state);
  if ((publicOp->getPropertiesStorage() || !op.getClauses().empty()) &&
      failed(publicOp->setPropertiesFromAttribute(
          op.getClauses(), [&] { return op.emitOpError(); })))
    return failure();
  return name->verifyInvariants(*publicOp);
}

static LogicalResult verifyElementRegion(DispatchOp op, Region &region,
                                         StringRef name, Value data) {
  if (region.empty())
    return success();
  if (!op.computes<TopKOp>())
    return op.emitOpError()
           << "takes no " << name << " region for " << op.getKindAttr();
  auto type = cast<ShapedType>(data.getType());
  SmallVector<Type> expected(type.getRank() + 1,
                             IndexType::get(op.getContext()));
  expected.front() = type.getElementType();
  auto yield = region.front().empty()
                   ? nullptr
                   : dyn_cast<YieldOp>(region.front().back());
  if (!llvm::equal(region.getArgumentTypes(), expected) || !yield ||
      yield.getElement().getType() != expected.front())
    return op.emitOpError() << "requires the " << name << " region to take "
                            << expected << " and to yield " << expected.front();
  return success();
}

LogicalResult DispatchOp::verify() {
  for (Type type : getOperandTypes())
    if (auto memref = dyn_cast<MemRefType>(type);
        memref && !memref.getLayout().isIdentity())
      return emitOpError() << "requires dense memrefs, but found " << type;
  return failure(
      failed(verifyAsPublicOp(*this)) ||
      failed(verifyElementRegion(*this, getLoad(), "load", getInputs()[0])) ||
      failed(verifyElementRegion(*this, getStore(), "store", getOutputs()[0])));
}

void DispatchOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (OpOperand &operand : getOperation()->getOpOperands()) {
    if (!isa<MemRefType>(operand.get().getType()))
      continue;
    if (isDpsInit(&operand))
      effects.emplace_back(MemoryEffects::Write::get(), &operand);
    if (!isDpsInit(&operand) || updatesTable())
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
  }
}

#define GET_OP_CLASSES
#include "pluck/Dialect/Pluck/IR/DispatchOps.cpp.inc"

void PluckDialect::registerDispatchOps() {
  addOperations<
#define GET_OP_LIST
#include "pluck/Dialect/Pluck/IR/DispatchOps.cpp.inc"
      >();
}
