//===- EmbeddingOps.cpp - Embedding tables --------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "pluck/Dialect/Pluck/IR/EmbeddingOps.h"

#include "Dialect/Pluck/IR/Clauses.h"
#include "Dialect/Pluck/IR/EmbeddingSupport.h"

using namespace mlir;
using namespace mlir::pluck;

//===----------------------------------------------------------------------===//
// EmbeddingLookupOp
//===----------------------------------------------------------------------===//

void EmbeddingLookupOp::build(OpBuilder &builder, OperationState &state,
                              Value table, Value ids, OpFoldResult offset) {
  auto [dynamicOffset, staticOffset] = splitSize(offset);
  build(builder, state, table.getType(), table, ids, dynamicOffset,
        staticOffset);
  inferResultShapes(state);
}

OpFoldResult EmbeddingLookupOp::getOffset() {
  return getDynamicOffset() ? OpFoldResult(getDynamicOffset())
                            : getStaticOffsetAttr();
}

LogicalResult EmbeddingLookupOp::verifyTypes() {
  return failure(
      failed(verifyClauses(*this, 0)) ||
      failed(verifyRank(*this, 1, getTable(), "table", 2)) ||
      failed(verifyElementType(*this, 2, getRows(), "rows",
                               getTable().getType().getElementType())));
}

ShapeRules EmbeddingLookupOp::getShapeRules() {
  ShapeRules shape;
  SmallVector<Extent, 0> sizes = getExtents(getIds(), "ids");
  sizes.push_back(Extent::ofDim(getTable(), 1, "table"));
  shape.addResult(3, getRows(), "rows", sizes);
  return shape;
}

ArrayRef<FaultKind> EmbeddingLookupOp::getFaultKinds() {
  return getFaultKindsOf(BagOperands::of(*this));
}

/// Looks up constant ids in a constant table. A fault is left to be reported at
/// run time, and so is a result that would make the program much larger.
OpFoldResult EmbeddingLookupOp::fold(FoldAdaptor adaptor) {
  constexpr int64_t kMaxElements = 4096;
  auto table = dyn_cast_if_present<DenseElementsAttr>(adaptor.getTable());
  auto ids = dyn_cast_if_present<DenseIntElementsAttr>(adaptor.getIds());
  RankedTensorType type = getRows().getType();
  if (!table || !ids || getDynamicOffset() || !type.hasStaticShape() ||
      type.getNumElements() > kMaxElements || type.getNumElements() == 0)
    return {};

  int64_t width = type.getShape().back();
  int64_t offset = getStaticOffset() ? getStaticOffsetAttr().getInt() : 0;
  auto source = table.getValues<Attribute>();
  SmallVector<Attribute> elements;
  for (const APInt &id : ids) {
    int64_t row = 0;
    if (llvm::SubOverflow(id.getSExtValue(), offset, row) || row < 0 ||
        row >= table.getType().getDimSize(0))
      return {};
    for (int64_t i = 0; i < width; ++i)
      elements.push_back(source[row * width + i]);
  }
  return DenseElementsAttr::get(type, elements);
}

LogicalResult EmbeddingLookupOp::canonicalize(EmbeddingLookupOp op,
                                              PatternRewriter &rewriter) {
  return foldCastsAndClauses(op, rewriter);
}

//===----------------------------------------------------------------------===//
// EmbeddingLookupGradOp and EmbeddingLookupSparseGradOp
//===----------------------------------------------------------------------===//

template <typename OpTy>
static void buildLookupGrad(OpBuilder &builder, OperationState &state,
                            Value grad, Value ids, OpFoldResult rows,
                            const EmbeddingClauses &clauses) {
  auto [dynamicRows, staticRows] = splitSize(rows);
  auto [dynamicOffset, staticOffset] = splitSize(clauses.offset);
  OpTy::build(builder, state,
              getGradientTypes(grad, ids, kGivesSparseGradient<OpTy>), grad,
              ids, dynamicRows, staticRows, dynamicOffset, staticOffset,
              getLiteral(builder, clauses.paddingIdx), clauses.scaleGradByFreq);
  inferResultShapes(state);
}

template <typename OpTy>
static LogicalResult verifyLookupGrad(OpTy op) {
  return failure(failed(verifyRank(op, 1, op.getGrad(), "grad",
                                   op.getIds().getType().getRank() + 1)) ||
                 failed(verifyClauses(op, 2)) ||
                 failed(verifyGradient(op, 3, op.getGrad())));
}

template <typename OpTy>
static ShapeRules getLookupGradRules(OpTy op) {
  ShapeRules shape;
  requireSizes(shape, 1, op.getGrad(), "grad", getExtents(op.getIds(), "ids"));
  addGradientRules(shape, op, 2, op.getIds(), getRowsOf(op));
  return shape;
}

void EmbeddingLookupGradOp::build(OpBuilder &builder, OperationState &state,
                                  Value grad, Value ids, OpFoldResult rows,
                                  const EmbeddingClauses &clauses) {
  buildLookupGrad<EmbeddingLookupGradOp>(builder, state, grad, ids, rows,
                                         clauses);
}
LogicalResult EmbeddingLookupGradOp::verifyTypes() {
  return verifyLookupGrad(*this);
}
ShapeRules EmbeddingLookupGradOp::getShapeRules() {
  return getLookupGradRules(*this);
}
PLUCK_DEFINE_ID_METHODS(EmbeddingLookupGradOp)

void EmbeddingLookupSparseGradOp::build(OpBuilder &builder,
                                        OperationState &state, Value grad,
                                        Value ids, OpFoldResult rows,
                                        const EmbeddingClauses &clauses) {
  buildLookupGrad<EmbeddingLookupSparseGradOp>(builder, state, grad, ids, rows,
                                               clauses);
}
LogicalResult EmbeddingLookupSparseGradOp::verifyTypes() {
  return verifyLookupGrad(*this);
}
ShapeRules EmbeddingLookupSparseGradOp::getShapeRules() {
  return getLookupGradRules(*this);
}
PLUCK_DEFINE_ID_METHODS(EmbeddingLookupSparseGradOp)

//===----------------------------------------------------------------------===//
// EmbeddingRenormOp, EmbeddingUpdateOp and EmbeddingAdagradOp
//===----------------------------------------------------------------------===//

template <typename OpTy>
static LogicalResult verifyUpdatedTable(OpTy op) {
  return failure(
      failed(verifyRank(op, 1, op.getTable(), "table", 2)) ||
      failed(verifyElementType(op, 1, op.getUpdated(), "updated",
                               op.getTable().getType().getElementType())));
}

/// (C1), and (C2) for the operand that has a row for each id.
template <typename OpTy>
static ShapeRules getUpdateRules(OpTy op, Value rows, StringRef name) {
  ShapeRules shape;
  SmallVector<Extent, 0> table = getExtents(op.getTable(), "table");
  SmallVector<Extent, 0> sizes = getExtents(op.getIds(), "ids");
  sizes.push_back(table[1]);
  requireSizes(shape, 2, rows, name, sizes);
  shape.addResult(1, op.getUpdated(), "updated", table);
  return shape;
}

void EmbeddingRenormOp::build(OpBuilder &builder, OperationState &state,
                              Value table, Value ids, double maxNorm,
                              double normType) {
  build(builder, state, table.getType(), table, ids,
        builder.getF64FloatAttr(maxNorm), builder.getF64FloatAttr(normType));
  inferResultShapes(state);
}

LogicalResult EmbeddingRenormOp::verifyTypes() {
  if (double limit = getMaxNormAttr().getValueAsDouble(); !(limit >= 0))
    return emitOpError() << "requires max_norm to be at least 0, but found "
                         << limit << " (C2)";
  if (FloatAttr p = getNormTypeAttr(); p && !(p.getValueAsDouble() > 0))
    return emitOpError() << "requires norm_type to be positive, but found "
                         << p.getValueAsDouble() << " (C2)";
  return verifyUpdatedTable(*this);
}

ShapeRules EmbeddingRenormOp::getShapeRules() {
  ShapeRules shape;
  shape.addResult(1, getUpdated(), "updated", getExtents(getTable(), "table"));
  return shape;
}

PLUCK_DEFINE_ID_METHODS(EmbeddingRenormOp)

void EmbeddingUpdateOp::build(OpBuilder &builder, OperationState &state,
                              Value table, Value ids, Value values,
                              UpdateMode mode, OpFoldResult scale,
                              OpFoldResult offset) {
  auto [dynamicOffset, staticOffset] = splitSize(offset);
  auto [dynamicScale, staticScale] = splitNumber(builder, scale);
  build(builder, state, table.getType(), table, ids, values, mode, dynamicScale,
        staticScale, dynamicOffset, staticOffset);
  inferResultShapes(state);
}

LogicalResult EmbeddingUpdateOp::verifyTypes() {
  Type element = getTable().getType().getElementType();
  if (getMode() == UpdateMode::Add &&
      !isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(element))
    return emitOpError()
           << "requires f16, bf16, f32 or f64 for mode(add), but found "
           << element << " (C3)";
  if (getMode() == UpdateMode::Set && (getDynamicScale() || getStaticScale()))
    return emitOpError("requires mode(add) with scale (C3)");
  return failure(
      failed(verifyClauses(*this, 0)) ||
      failed(verifyOneForm(*this, getDynamicScale(), getStaticScaleAttr(),
                           "scale")) ||
      failed(verifyIsNumber(*this, getStaticScaleAttr(), "scale")) ||
      failed(verifyUpdatedTable(*this)) ||
      failed(verifyTensor(*this, 2, getValues(), "values",
                          getIds().getType().getRank() + 1, element)));
}

ShapeRules EmbeddingUpdateOp::getShapeRules() {
  return getUpdateRules(*this, getValues(), "values");
}

PLUCK_DEFINE_ID_METHODS(EmbeddingUpdateOp)

void EmbeddingAdagradOp::build(OpBuilder &builder, OperationState &result,
                               Value table, Value state, Value ids, Value grad,
                               OpFoldResult rate, std::optional<double> eps,
                               OpFoldResult offset) {
  auto [dynamicOffset, staticOffset] = splitSize(offset);
  auto [dynamicRate, staticRate] = splitNumber(builder, rate);
  build(builder, result, table.getType(), state.getType(), table, state, ids,
        grad, dynamicRate, staticRate, getLiteral(builder, eps), dynamicOffset,
        staticOffset);
  inferResultShapes(result);
}

LogicalResult EmbeddingAdagradOp::verifyTypes() {
  if (int64_t rank = getState().getType().getRank(); rank != 1 && rank != 2)
    return emitOpError() << "requires state to have rank 1 or 2, but found "
                         << rank << " (C3)";
  if (FloatAttr eps = getEpsAttr(); eps && !(eps.getValueAsDouble() >= 0))
    return emitOpError() << "requires eps to be at least 0, but found "
                         << eps.getValueAsDouble() << " (C4)";
  return failure(
      failed(verifyClauses(*this, 0)) ||
      failed(verifyOneForm(*this, getDynamicRate(), getStaticRateAttr(), "rate",
                           /*isRequired=*/true)) ||
      failed(verifyIsNumber(*this, getStaticRateAttr(), "rate")) ||
      failed(verifyUpdatedTable(*this)) ||
      failed(verifyTensor(*this, 2, getGrad(), "grad",
                          getIds().getType().getRank() + 1,
                          getElementTypeOrSelf(getTable()))));
}

ShapeRules EmbeddingAdagradOp::getShapeRules() {
  ShapeRules shape = getUpdateRules(*this, getGrad(), "grad");
  SmallVector<Extent, 0> state = getExtents(getState(), "state");
  requireSizes(shape, 3, getState(), "state",
               ArrayRef<Extent>(getExtents(getTable(), "table"))
                   .take_front(state.size()));
  shape.addResult(3, getUpdatedState(), "updated_state", state);
  return shape;
}

PLUCK_DEFINE_ID_METHODS(EmbeddingAdagradOp)

#define GET_OP_CLASSES
#include "pluck/Dialect/Pluck/IR/EmbeddingOps.cpp.inc"

void PluckDialect::registerEmbeddingOps() {
  addOperations<
#define GET_OP_LIST
#include "pluck/Dialect/Pluck/IR/EmbeddingOps.cpp.inc"
      >();
}
