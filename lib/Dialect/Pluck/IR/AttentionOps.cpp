//===- AttentionOps.cpp - Sparse attention and its gradient ---------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "pluck/Dialect/Pluck/IR/AttentionOps.h"

#include "Dialect/Pluck/IR/AttentionOperands.h"
#include "Dialect/Pluck/IR/Clauses.h"
#include "Dialect/Pluck/IR/OperatorSupport.h"
#include "mlir/Dialect/SparseTensor/IR/SparseTensorType.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::pluck;

static IntegerAttr getBlockLiteral(Builder &builder,
                                   const AttentionClauses &clauses) {
  return clauses.block == 1 ? nullptr
                            : builder.getI64IntegerAttr(clauses.block);
}

/// The constraints on `softcap` and `sinks` are this one and the next.
static int getSoftcapConstraint(const AttentionOperands &op) {
  return op.hasLists() ? 6 : 14;
}

/// Checks what all three ops have, as far as it is not about sizes.
template <typename OpTy>
static LogicalResult verifyHeads(OpTy op) {
  auto operands = AttentionOperands::of(op);
  Type element = operands.getElementType();
  int constraint = getSoftcapConstraint(operands);
  if (double cap = operands.softcap.value_or(1); !(cap >= 1e-30 && cap <= 1e30))
    return op.emitOpError()
           << "requires softcap to be from 1e-30 to 1e30, but found " << cap
           << " (C" << constraint << ")";
  return failure(
      failed(verifyIsNumber(op, op.getScaleAttr(), "scale")) ||
      failed(verifyRank(op, 1, op.getQ(), "q", 4)) ||
      failed(verifyTensor(op, 1, op.getK(), "k", 4, element)) ||
      failed(verifyTensor(op, 1, op.getV(), "v", 4, element)) ||
      failed(verifyTensor(op, constraint + 1, op.getSinks(), "sinks", 1,
                          Float32Type::get(op.getContext()))) ||
      failed(verifyElementType(op, 8, op.getOut(), "out", element)) ||
      failed(
          verifyElementType(op, 9, op.getLse(), "lse", getSumType(element))));
}

/// The same for the two ops on a pattern.
template <typename OpTy>
static LogicalResult verifyAttention(OpTy op) {
  if (IntegerAttr block = op.getBlockAttr();
      block && !llvm::is_contained({16, 32, 64, 128}, block.getInt()))
    return op.emitOpError()
           << "requires block to be 16, 32, 64 or 128, but found "
           << block.getInt() << " (C10)";
  return failure(failed(verifyHeads(op)) ||
                 failed(verifyRank(op, 5, op.getOffsets(), "offsets", 3)) ||
                 failed(verifyRank(op, 5, op.getColumns(), "columns", 3)) ||
                 failed(verifyRank(op, 6, op.getKeyPaddingMask(),
                                   "key_padding_mask", 2)) ||
                 failed(verifyRank(op, 7, op.getAttnMask(), "attn_mask", 2)));
}

/// The rules on q, k, v and the sinks.
static ShapeRules getHeadRules(const AttentionOperands &op) {
  ShapeRules shape;
  SmallVector<Extent, 0> q = getExtents(op.q, "q");
  SmallVector<Extent, 0> k = getExtents(op.k, "k");
  SmallVector<Extent, 0> v = getExtents(op.v, "v");

  if (!op.sharesKeys())
    shape.require(2, k[0], SizeRule::Equals, q[0]);
  shape.require(2, k[3], SizeRule::Equals, q[3]);
  for (int i : {0, 1, 2})
    shape.require(2, v[i], SizeRule::Equals, k[i]);
  shape.require(3, k[1], SizeRule::Divides, q[1]);
  for (const Extent &size : {q[3], v[3]}) {
    shape.require(4, size, SizeRule::AtLeast, Extent::ofNumber(1));
    shape.require(4, size, SizeRule::AtMost,
                  Extent::ofNumber(SparseAttentionOp::kMaxHeadSize));
  }
  if (op.sinks)
    requireSizes(shape, getSoftcapConstraint(op) + 1, op.sinks, "sinks",
                 {q[1]});
  return shape;
}

/// Those, and the rules on a pattern and its masks.
static ShapeRules getOperandRules(const AttentionOperands &op) {
  ShapeRules shape = getHeadRules(op);
  SmallVector<Extent, 0> q = getExtents(op.q, "q");
  SmallVector<Extent, 0> k = getExtents(op.k, "k");
  SmallVector<Extent, 0> offsets = getExtents(op.offsets, "offsets");
  SmallVector<Extent, 0> columns = getExtents(op.columns, "columns");
  if (!op.sharesPattern(0)) {
    shape.require(5, offsets[0], SizeRule::Equals, q[0]);
    shape.require(5, columns[0], SizeRule::Equals, q[0]);
  }
  if (!op.sharesPattern(1)) {
    shape.require(5, offsets[1], SizeRule::Equals, q[1], k[1]);
    shape.require(5, columns[1], SizeRule::Equals, q[1], k[1]);
    shape.require(5, columns[1], SizeRule::Equals, offsets[1]);
  }
  Extent rows = op.block == 1 ? q[2]
                              : Extent::of(Extent::CeilQuotient, q[2],
                                           Extent::ofNumber(op.block),
                                           "the blocks in " + q[2].name);
  shape.require(5, offsets[2], SizeRule::Equals, rows.plusOne());
  if (op.keyPaddingMask)
    requireSizes(shape, 6, op.keyPaddingMask, "key_padding_mask", {q[0], k[2]});
  if (op.attnMask)
    requireSizes(shape, 7, op.attnMask, "attn_mask", {q[2], k[2]});
  return shape;
}

static SmallVector<Extent, 0> getOutSizes(Value q, Value v) {
  SmallVector<Extent, 0> sizes = getExtents(q, "q");
  sizes.back() = Extent::ofDim(v, 3, "v");
  return sizes;
}

template <typename OpTy>
static ShapeRules addForwardResults(OpTy op, ShapeRules shape) {
  SmallVector<Extent, 0> out = getOutSizes(op.getQ(), op.getV());
  shape.addResult(8, op.getOut(), "out", out);
  if (op.getLse())
    shape.addResult(9, op.getLse(), "lse", ArrayRef(out).drop_back());
  return shape;
}

template <typename OpTy>
static LogicalResult canonicalizeForward(OpTy op, PatternRewriter &rewriter) {
  if (!op.getLse() || !op.getLse().use_empty())
    return foldOperandCasts(op, rewriter);
  dropLastResult(op, 0, rewriter);
  return success();
}

static constexpr StringLiteral kKeepFlagsRule =
    "a mask holds keep-flags and is never added to the scores: 0 drops a key "
    "and any other number keeps it; in place of an additive mask, pass mask == "
    "0";

/// In the order of `SparseAttentionOp::Fault`.
static constexpr FaultKind kAttentionFaults[] = {
    {"offsets", "offsets must not decrease, and must lie within the columns"},
    {"columns", "a column must name a key or a block of keys, or be -1"},
    {"key_padding_mask", kKeepFlagsRule, /*isFloat=*/true},
    {"attn_mask", kKeepFlagsRule, /*isFloat=*/true}};

//===----------------------------------------------------------------------===//
// SparseAttentionOp
//===----------------------------------------------------------------------===//

void SparseAttentionOp::build(OpBuilder &builder, OperationState &state,
                              Value q, Value k, Value v, Value offsets,
                              Value columns, const AttentionClauses &clauses) {
  Type lse = clauses.withLse ? getSumType(getElementTypeOrSelf(q)) : nullptr;
  build(builder, state, q.getType(), lse, q, k, v, offsets, columns,
        clauses.keyPaddingMask, clauses.attnMask, clauses.causal,
        getLiteral(builder, clauses.scale), getBlockLiteral(builder, clauses),
        getLiteral(builder, clauses.softcap), clauses.sinks);
  inferResultShapes(state);
}

LogicalResult SparseAttentionOp::verifyTypes() {
  return verifyAttention(*this);
}

ShapeRules SparseAttentionOp::getShapeRules() {
  return addForwardResults(*this,
                           getOperandRules(AttentionOperands::of(*this)));
}

ArrayRef<FaultKind> SparseAttentionOp::getFaultKinds() {
  return kAttentionFaults;
}

LogicalResult SparseAttentionOp::canonicalize(SparseAttentionOp op,
                                              PatternRewriter &rewriter) {
  return canonicalizeForward(op, rewriter);
}

//===----------------------------------------------------------------------===//
// SelectedAttentionOp
//===----------------------------------------------------------------------===//

void SelectedAttentionOp::build(OpBuilder &builder, OperationState &state,
                                Value q, Value k, Value v, Value indices,
                                const SelectedAttentionClauses &clauses) {
  Type lse = clauses.withLse ? getSumType(getElementTypeOrSelf(q)) : nullptr;
  build(builder, state, q.getType(), lse, q, k, v, indices, clauses.sinks,
        getLiteral(builder, clauses.scale),
        getLiteral(builder, clauses.softcap));
  inferResultShapes(state);
}

LogicalResult SelectedAttentionOp::verifyTypes() {
  return failure(failed(verifyHeads(*this)) ||
                 failed(verifyRank(*this, 5, getIndices(), "indices", 4)));
}

ShapeRules SelectedAttentionOp::getShapeRules() {
  ShapeRules shape = getHeadRules(AttentionOperands::of(*this));
  SmallVector<Extent, 0> q = getExtents(getQ(), "q");
  SmallVector<Extent, 0> lists = getExtents(getIndices(), "indices");
  shape.require(5, lists[0], SizeRule::Equals, q[0]);
  shape.require(5, lists[1], SizeRule::Equals, q[1],
                {Extent::ofDim(getK(), 1, "k"), Extent::ofNumber(1, "1")});
  shape.require(5, lists[2], SizeRule::Equals, q[2]);
  return addForwardResults(*this, shape);
}

ArrayRef<FaultKind> SelectedAttentionOp::getFaultKinds() {
  static constexpr FaultKind kFaults[] = {
      {"indices", "an index must name a key, or be -1"}};
  return kFaults;
}

LogicalResult SelectedAttentionOp::canonicalize(SelectedAttentionOp op,
                                                PatternRewriter &rewriter) {
  return canonicalizeForward(op, rewriter);
}

//===----------------------------------------------------------------------===//
// SparseAttentionGradOp
//===----------------------------------------------------------------------===//

void SparseAttentionGradOp::build(OpBuilder &builder, OperationState &state,
                                  Value q, Value k, Value v, Value offsets,
                                  Value columns, Value out, Value lse,
                                  Value dOut, const AttentionClauses &clauses,
                                  Value lseGrad) {
  build(builder, state, q.getType(), k.getType(), v.getType(), q, k, v, offsets,
        columns, out, lse, dOut, clauses.keyPaddingMask, clauses.attnMask,
        clauses.causal, getLiteral(builder, clauses.scale),
        getBlockLiteral(builder, clauses), getLiteral(builder, clauses.softcap),
        lseGrad, clauses.sinks);
  inferResultShapes(state);
}

LogicalResult SparseAttentionGradOp::verifyTypes() {
  Type element = getQ().getType().getElementType();
  return failure(
      failed(verifyAttention(*this)) ||
      failed(verifyRank(*this, 8, getOut(), "out", 4)) ||
      failed(verifyRank(*this, 9, getLse(), "lse", 3)) ||
      failed(verifyTensor(*this, 11, getDOut(), "d_out", 4, element)) ||
      failed(verifyElementType(*this, 12, getDq(), "dq", element)) ||
      failed(verifyElementType(*this, 12, getDk(), "dk", element)) ||
      failed(verifyElementType(*this, 12, getDv(), "dv", element)) ||
      failed(verifyTensor(*this, 13, getLseGrad(), "lse_grad", 3,
                          getSumType(element))));
}

ShapeRules SparseAttentionGradOp::getShapeRules() {
  ShapeRules shape = getOperandRules(AttentionOperands::of(*this));
  SmallVector<Extent, 0> out = getOutSizes(getQ(), getV());
  requireSizes(shape, 8, getOut(), "out", out);
  requireSizes(shape, 9, getLse(), "lse", ArrayRef(out).drop_back());
  requireSizes(shape, 11, getDOut(), "d_out", out);
  if (getLseGrad())
    requireSizes(shape, 13, getLseGrad(), "lse_grad",
                 ArrayRef(out).drop_back());
  shape.addResult(12, getDq(), "dq", getExtents(getQ(), "q"));
  shape.addResult(12, getDk(), "dk", getExtents(getK(), "k"));
  shape.addResult(12, getDv(), "dv", getExtents(getV(), "v"));
  return shape;
}

ArrayRef<FaultKind> SparseAttentionGradOp::getFaultKinds() {
  return kAttentionFaults;
}

LogicalResult SparseAttentionGradOp::canonicalize(SparseAttentionGradOp op,
                                                  PatternRewriter &rewriter) {
  return foldOperandCasts(op, rewriter);
}

LogicalResult CSRPatternOp::inferReturnTypes(MLIRContext *context,
                                             std::optional<Location> loc,
                                             Adaptor op,
                                             SmallVectorImpl<Type> &types) {
  auto refuse = [&](StringRef rule, StringRef constraint) {
    return emitOptionalError(loc, "'", getOperationName(), "' op requires ",
                             rule, ", but found ", op.getMatrix().getType(),
                             constraint);
  };
  auto matrix = dyn_cast<RankedTensorType>(op.getMatrix().getType());
  if (!matrix || matrix.getRank() != 2 || !matrix.hasStaticShape())
    return refuse("a matrix of a static shape", " (C1)");
  sparse_tensor::SparseTensorType layout(matrix);
  if (!layout.hasEncoding() || !layout.isIdentity() || !layout.isDenseLvl(0) ||
      !layout.isCompressedLvl(1) || layout.getEncoding().isSlice())
    return refuse("dense rows and compressed columns", " (C2)");
  for (auto [width, size] :
       {std::pair(layout.getPosWidth(), matrix.getDimSize(0) + 1),
        std::pair(layout.getCrdWidth(), ShapedType::kDynamic)}) {
    if (!llvm::is_contained({0U, 32U, 64U}, width))
      return refuse("positions and coordinates of 32 or 64 bits", " (C3)");
    types.push_back(RankedTensorType::get(
        {1, 1, size}, IntegerType::get(context, width == 32 ? 32 : 64)));
  }
  return success();
}

LogicalResult CSRPatternOp::verify() {
  SmallVector<Type> expected;
  if (failed(
          inferReturnTypes(getContext(), getLoc(), Adaptor(*this), expected)))
    return failure();
  if (llvm::equal(expected, getResultTypes()))
    return success();
  return emitOpError() << "requires its results to be " << expected << " (C4)";
}

Value pluck::viewAsPattern(ImplicitLocOpBuilder &builder, Value array,
                           Type type) {
  auto pattern = cast<RankedTensorType>(type);
  Value flat = builder.createOrFold<tensor::CastOp>(
      pattern.clone(pattern.getShape().take_back()), array);
  return tensor::ExpandShapeOp::create(
      builder, type, flat, ArrayRef<ReassociationIndices>{{0, 1, 2}});
}

#define GET_OP_CLASSES
#include "pluck/Dialect/Pluck/IR/AttentionOps.cpp.inc"

void PluckDialect::registerAttentionOps() {
  addOperations<
#define GET_OP_LIST
#include "pluck/Dialect/Pluck/IR/AttentionOps.cpp.inc"
      >();
}
