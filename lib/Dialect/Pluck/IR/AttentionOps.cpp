//===- AttentionOps.cpp - Sparse attention --------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "pluck/Dialect/Pluck/IR/AttentionOps.h"

#include "Dialect/Pluck/IR/Clauses.h"
#include "Dialect/Pluck/IR/OperatorSupport.h"

using namespace mlir;
using namespace mlir::pluck;

void SparseAttentionOp::build(OpBuilder &builder, OperationState &state,
                              Value q, Value k, Value v, Value offsets,
                              Value columns, const AttentionClauses &clauses) {
  auto type = cast<RankedTensorType>(q.getType());
  ArrayRef<int64_t> rows = type.getShape().take_front(3);
  SmallVector<int64_t> shape(rows);
  llvm::append_range(shape,
                     cast<ShapedType>(v.getType()).getShape().take_back(1));
  Type lse;
  if (clauses.withLse)
    lse = type.clone(rows, getSumType(type.getElementType()));
  build(builder, state, type.clone(shape), lse, q, k, v, offsets, columns,
        clauses.keyPaddingMask, clauses.attnMask, clauses.causal,
        clauses.scale ? builder.getF64FloatAttr(*clauses.scale) : nullptr);
}

FloatType SparseAttentionOp::getSumType(Type element) {
  if (element.isF64())
    return cast<FloatType>(element);
  return Float32Type::get(element.getContext());
}

bool SparseAttentionOp::sharesPattern(int64_t dimension) {
  return getOffsets().getType().getDimSize(dimension) == 1 &&
         getColumns().getType().getDimSize(dimension) == 1;
}

LogicalResult SparseAttentionOp::verify() {
  Type element = getQ().getType().getElementType();
  if (getScale() && getScaleAttr().getValue().isNaN())
    return emitOpError("requires scale to be a number, but found NaN");
  if (failed(verifyRank(*this, 1, getQ(), "q", 4)) ||
      failed(verifyRank(*this, 1, getK(), "k", 4)) ||
      failed(verifyRank(*this, 1, getV(), "v", 4)) ||
      failed(verifyElementType(*this, 1, getK(), "k", element)) ||
      failed(verifyElementType(*this, 1, getV(), "v", element)) ||
      failed(verifyRank(*this, 5, getOffsets(), "offsets", 3)) ||
      failed(verifyRank(*this, 5, getColumns(), "columns", 3)) ||
      failed(
          verifyRank(*this, 6, getKeyPaddingMask(), "key_padding_mask", 2)) ||
      failed(verifyRank(*this, 7, getAttnMask(), "attn_mask", 2)) ||
      failed(verifyRank(*this, 8, getOut(), "out", 4)) ||
      failed(verifyElementType(*this, 8, getOut(), "out", element)) ||
      failed(verifyRank(*this, 9, getLse(), "lse", 3)) ||
      failed(verifyElementType(*this, 9, getLse(), "lse", getSumType(element))))
    return failure();
  return verifyStaticSizes(*this);
}

ShapeRules SparseAttentionOp::getShapeRules() {
  ShapeRules shape;
  SmallVector<Extent, 0> q = getExtents(getQ(), "q");
  SmallVector<Extent, 0> k = getExtents(getK(), "k");
  SmallVector<Extent, 0> v = getExtents(getV(), "v");
  SmallVector<Extent, 0> offsets = getExtents(getOffsets(), "offsets");
  SmallVector<Extent, 0> columns = getExtents(getColumns(), "columns");

  shape.require(2, k[0], SizeRule::Equals, q[0]);
  shape.require(2, k[3], SizeRule::Equals, q[3]);
  for (int i : {0, 1, 2})
    shape.require(2, v[i], SizeRule::Equals, k[i]);
  shape.require(3, k[1], SizeRule::Divides, q[1]);
  for (const Extent &size : {q[3], v[3]}) {
    shape.require(4, size, SizeRule::AtLeast, Extent::ofNumber(1));
    shape.require(4, size, SizeRule::AtMost, Extent::ofNumber(kMaxHeadSize));
  }
  for (int i : {0, 1}) {
    if (sharesPattern(i))
      continue;
    shape.require(5, offsets[i], SizeRule::Equals, q[i]);
    shape.require(5, columns[i], SizeRule::Equals, q[i]);
  }
  shape.require(5, offsets[2], SizeRule::Equals, q[2].plusOne());

  auto requireMask = [&](int constraint, Value mask, StringRef name,
                         const Extent &rows) {
    if (!mask)
      return;
    SmallVector<Extent, 0> sizes = getExtents(mask, name);
    shape.require(constraint, sizes[0], SizeRule::Equals, rows);
    shape.require(constraint, sizes[1], SizeRule::Equals, k[2]);
  };
  requireMask(6, getKeyPaddingMask(), "key_padding_mask", q[0]);
  requireMask(7, getAttnMask(), "attn_mask", q[2]);

  shape.addResult(8, getOut(), "out", {q[0], q[1], q[2], v[3]});
  if (getLse())
    shape.addResult(9, getLse(), "lse", {q[0], q[1], q[2]});
  return shape;
}

ArrayRef<FaultKind> SparseAttentionOp::getFaultKinds() {
  static constexpr FaultKind kKinds[] = {
      {"offsets", "offsets must not decrease, and must lie within the columns"},
      {"columns", "a column must be a key, or -1"}};
  return kKinds;
}

LogicalResult SparseAttentionOp::canonicalize(SparseAttentionOp op,
                                              PatternRewriter &rewriter) {
  if (!op.getLse() || !op.getLse().use_empty())
    return foldOperandCasts(op, rewriter);
  auto plain =
      create(rewriter, op.getLoc(), op.getOut().getType(), op->getOperands(),
             op.getProperties(), op->getDiscardableAttrDictionary().getValue());
  rewriter.replaceAllUsesWith(op.getOut(), plain.getOut());
  rewriter.eraseOp(op);
  return success();
}

#define GET_OP_CLASSES
#include "pluck/Dialect/Pluck/IR/AttentionOps.cpp.inc"

void PluckDialect::registerAttentionOps() {
  addOperations<
#define GET_OP_LIST
#include "pluck/Dialect/Pluck/IR/AttentionOps.cpp.inc"
      >();
}
