//===- EmbeddingOps.cpp - Embedding tables --------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "pluck/Dialect/Pluck/IR/EmbeddingOps.h"

#include "Dialect/Pluck/IR/Clauses.h"
#include "Dialect/Pluck/IR/OperatorSupport.h"

using namespace mlir;
using namespace mlir::pluck;

void EmbeddingLookupOp::build(OpBuilder &builder, OperationState &state,
                              Value table, Value ids, OpFoldResult offset) {
  auto [dynamicOffset, staticOffset] = splitSize(offset);
  auto type = cast<RankedTensorType>(table.getType());
  SmallVector<int64_t> shape(cast<ShapedType>(ids.getType()).getShape());
  if (type.getRank() > 0)
    shape.push_back(type.getShape().back());
  build(builder, state, type.clone(shape), table, ids, dynamicOffset,
        staticOffset);
}

OpFoldResult EmbeddingLookupOp::getOffset() {
  return getDynamicOffset() ? OpFoldResult(getDynamicOffset())
                            : getStaticOffsetAttr();
}

LogicalResult EmbeddingLookupOp::verify() {
  if (getDynamicOffset() && getStaticOffset())
    return emitOpError("requires offset as either a literal or a value");
  if (failed(verifyRank(*this, 1, getTable(), "table", 2)) ||
      failed(verifyElementType(*this, 2, getRows(), "rows",
                               getTable().getType().getElementType())) ||
      failed(verifyRank(*this, 3, getRows(), "rows",
                        getIds().getType().getRank() + 1)))
    return failure();
  return verifyStaticSizes(*this);
}

ShapeRules EmbeddingLookupOp::getShapeRules() {
  ShapeRules shape;
  SmallVector<Extent, 0> sizes = getExtents(getIds(), "ids");
  sizes.push_back(Extent::ofDim(getTable(), 1, "table"));
  shape.addResult(3, getRows(), "rows", sizes);
  return shape;
}

ArrayRef<FaultKind> EmbeddingLookupOp::getFaultKinds() {
  static constexpr FaultKind kKinds[] = {
      {"ids", "an id must name a row of the table"}};
  return getOffset() ? ArrayRef<FaultKind>() : kKinds;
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
  return success(
      succeeded(foldOperandCasts(op, rewriter)) ||
      succeeded(foldSizeClause(op, op.getDynamicOffsetMutable(),
                               op.getStaticOffsetAttrName(), rewriter)));
}

#define GET_OP_CLASSES
#include "pluck/Dialect/Pluck/IR/EmbeddingOps.cpp.inc"

void PluckDialect::registerEmbeddingOps() {
  addOperations<
#define GET_OP_LIST
#include "pluck/Dialect/Pluck/IR/EmbeddingOps.cpp.inc"
      >();
}
