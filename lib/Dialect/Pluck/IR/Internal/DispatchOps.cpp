//===- DispatchOps.cpp - The input of the kernel emitters -----------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/IR/Internal/DispatchOps.h"

#include "Dialect/Pluck/IR/EmbeddingSupport.h"
#include "Dialect/Pluck/IR/Internal/Marks.h"
#include "Dialect/Pluck/IR/Internal/TableOps.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/IR/Verifier.h"
#include "pluck/Dialect/Pluck/IR/PluckOps.h"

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
  for (Type type : op.getInputs().getTypes()) {
    if (!isa<ShapedType>(type) && op.computes<SampleOp>())
      type = RankedTensorType::get(ShapedType::kDynamic,
                                   type.isIndex() ? Builder(op).getI64Type()
                                                  : type);
    state.addOperands(block.addArgument(asTensor(type), op.getLoc()));
  }
  for (Type type :
       op.getOutputs().drop_back(op.getFusedOutputs().size()).getTypes())
    state.addTypes(asTensor(type));
  OwningOpRef<Operation *> publicOp = Operation::create(state);
  if ((publicOp->getPropertiesStorage() || !op.getClauses().empty()) &&
      failed(publicOp->setPropertiesFromAttribute(
          op.getClauses(), [&] { return op.emitOpError(); })))
    return failure();
  return name->verifyInvariants(*publicOp);
}

static SmallVector<Type> getElementTypes(ValueRange tensors) {
  return llvm::map_to_vector(
      tensors, [](Value tensor) { return getElementTypeOrSelf(tensor); });
}

/// The region must take an element of each of `taken` and the indices of
/// `indexed`, and yield an element of each of `yielded`.
static LogicalResult verifyRegion(DispatchOp op, Region &region, StringRef name,
                                  ValueRange taken, Value indexed,
                                  ValueRange yielded) {
  SmallVector<Type> arguments = getElementTypes(taken);
  arguments.append(cast<ShapedType>(indexed.getType()).getRank(),
                   IndexType::get(op.getContext()));
  SmallVector<Type> results = getElementTypes(yielded);
  if (llvm::equal(region.getArgumentTypes(), arguments) &&
      llvm::equal(region.front().back().getOperandTypes(), results))
    return success();
  return op.emitOpError() << "requires the " << name << " region to take "
                          << arguments << " and to yield " << results;
}

LogicalResult DispatchOp::verify() {
  for (Type type : getOperandTypes())
    if (auto memref = dyn_cast<MemRefType>(type);
        memref && !memref.getLayout().isIdentity() && !takesViews())
      return emitOpError() << "requires dense memrefs, but found " << type;
  bool loads = !getLoad().empty(), stores = !getStore().empty();
  if ((loads && !takesLoad()) ||
      (stores && !computes<TopKOp>() && !computes<MoECombineOp>()))
    return emitOpError() << "takes no " << (loads ? "load" : "store")
                         << " region for " << getKindAttr();
  for (Region &region : getOperation()->getRegions())
    if (!region.empty() &&
        (region.front().empty() || !isa<YieldOp>(region.front().back())))
      return emitOpError("requires each region to end in pluck.yield");
  if (failed(verifyAsPublicOp(*this)) ||
      (loads && failed(verifyRegion(*this, getLoad(), "load", {},
                                    getInputs()[0], getInputs()[0]))))
    return failure();
  if (!stores)
    return success();
  return verifyRegion(*this, getStore(), "store",
                      getOutputs().drop_back(getFusedOutputs().size()),
                      getOutputs()[0], getFusedOutputs());
}

bool DispatchOp::takesViews() {
  return isAttention() || marks::kStrided.isOn(*this);
}

LogicalResult BatchOp::verifyRegions() {
  auto keys = llvm::map_to_vector(
      *getBody(), [](Operation &op) { return getBatchKey(&op); });
  if (keys.empty() || keys.front().empty() || !llvm::all_equal(keys))
    return emitOpError(
        "requires members on memrefs that can share their launches");
  return success();
}

LogicalResult StepOp::verifyTypes() {
  Type element = getElementTypeOrSelf(getTable());
  int64_t idsRank = getIds().getType().getRank();
  if (getNumResults() != (getState() ? 2 : 1) ||
      (getState() &&
       !llvm::is_contained({1, 2}, getState().getType().getRank())))
    return emitOpError("requires a result for its table, and one for any state "
                       "of rank 1 or 2");
  if (getOffsets() ? idsRank != 1 : getWeights() || getMode() != BagMode::Sum)
    return emitOpError(
        "requires the ids and clauses of bags, or those of a lookup");
  return failure(
      failed(verifyClauses(*this, 1)) ||
      failed(verifyRank(*this, 1, getTable(), "table", 2)) ||
      failed(verifyRank(*this, 1, getOffsets(), "offsets", 1)) ||
      failed(verifyTensor(*this, 1, getWeights(), "weights", 1, element)) ||
      failed(verifyTensor(*this, 1, getGrad(), "grad", idsRank + 1, element)));
}

ShapeRules StepOp::getShapeRules() {
  ShapeRules shape;
  for (auto [result, operand] : llvm::zip(getResults(), getOperands()))
    shape.addResult(1, result, "updated", getExtents(operand, "table"));
  return shape;
}

PLUCK_DEFINE_ID_METHODS(StepOp)

LogicalResult ScanOp::verify() {
  auto type = cast<ShapedType>(getInput().getType());
  if (getAxis() >= static_cast<uint64_t>(type.getRank()) ||
      failed(verifyCompatibleShape(type, getOutput().getType())) ||
      getElementTypeOrSelf(getOutput()) != type.getElementType())
    return emitOpError("requires an axis of its input, and an output like it");
  Type element = type.getElementType();
  if (!llvm::equal(getBody()->getArgumentTypes(), ArrayRef{element, element}) ||
      !isa<YieldOp>(getBody()->back()) ||
      !llvm::equal(getBody()->back().getOperandTypes(), ArrayRef(element)))
    return emitOpError(
        "requires its region to take two elements and to yield one");
  return success();
}

void ScanOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (hasPureTensorSemantics())
    return;
  effects.emplace_back(MemoryEffects::Read::get(), &getInputMutable());
  effects.emplace_back(MemoryEffects::Write::get(), &getOutputMutable());
}

LogicalResult InsertOp::verify() {
  auto slice = cast<ShapedType>(getSlice().getType());
  auto whole = cast<ShapedType>(getWhole().getType());
  if (slice.getRank() != whole.getRank() ||
      slice.getElementType() != whole.getElementType() ||
      std::cmp_not_equal(getOffsets().size(), whole.getRank()) ||
      getStrides().size() != getOffsets().size())
    return emitOpError("requires a slice of its destination's rank and element "
                       "type, with an offset and a stride for each dimension");
  return success();
}

void InsertOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (hasPureTensorSemantics())
    return;
  effects.emplace_back(MemoryEffects::Read::get(), &getSliceMutable());
  effects.emplace_back(MemoryEffects::Write::get(), &getWholeMutable());
}

LogicalResult ViewOp::verify() {
  auto rank = static_cast<size_t>(getType().getRank());
  if (getSizes().size() != rank ||
      (!getStrides().empty() && getStrides().size() != rank + 1))
    return emitOpError("requires a size for each dimension, and with an offset "
                       "a stride for each");
  if (getType().getElementType() != getSource().getType().getElementType())
    return emitOpError(
        "requires its result to have the element type of its source");
  return success();
}

void DispatchOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (OpOperand &operand : getOperation()->getOpOperands()) {
    if (!isa<MemRefType>(operand.get().getType()))
      continue;
    if (isDpsInit(&operand))
      effects.emplace_back(MemoryEffects::Write::get(), &operand);
    if (!isDpsInit(&operand) || countUpdated())
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
  }
}

#define GET_OP_CLASSES
#include "Dialect/Pluck/IR/Internal/DispatchOps.cpp.inc"

void PluckDialect::registerDispatchOps() {
  addOperations<
#define GET_OP_LIST
#include "Dialect/Pluck/IR/Internal/DispatchOps.cpp.inc"
      >();
}
