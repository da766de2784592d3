//===- MoEOps.cpp - Mixture of experts ------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "pluck/Dialect/Pluck/IR/MoEOps.h"

#include "Dialect/Pluck/IR/Clauses.h"
#include "Dialect/Pluck/IR/OperatorSupport.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::pluck;

/// Checks (C6) and (C7) of the two ops that move scales.
static LogicalResult verifyScales(Operation *op, Value scales, Value moved,
                                  StringRef movedName) {
  if (static_cast<bool>(scales) != static_cast<bool>(moved))
    return op->emitOpError()
           << "requires 4 results with scales and 3 without, but found "
           << op->getNumResults() << " (C7)";
  if (!scales)
    return success();
  auto type = cast<ShapedType>(scales.getType());
  if (type.getRank() < 1 || type.getRank() > 3)
    return op->emitOpError()
           << "requires scales to have rank 1, 2 or 3, but found "
           << type.getRank() << " (C6)";
  return verifyTensor(op, 7, moved, movedName, type.getRank(),
                      type.getElementType());
}

static void addScaleRules(ShapeRules &shape, Value scales, const Extent &tokens,
                          Value moved, StringRef movedName,
                          const Extent &movedRows) {
  if (!scales)
    return;
  SmallVector<Extent, 0> sizes = getExtents(scales, "scales");
  shape.require(6, sizes[0], SizeRule::Equals, tokens);
  if (sizes.size() == 3)
    shape.require(6, sizes[2], SizeRule::Equals, Extent::ofNumber(2));
  sizes[0] = movedRows;
  shape.addResult(7, moved, movedName, sizes);
}

//===----------------------------------------------------------------------===//
// MoEGateOp
//===----------------------------------------------------------------------===//

void MoEGateOp::build(OpBuilder &builder, OperationState &state, Value logits,
                      int64_t k, const GateClauses &clauses) {
  SmallVector<int64_t> shape(
      cast<ShapedType>(logits.getType()).getShape().take_front(1));
  shape.push_back(k);
  build(builder, state, RankedTensorType::get(shape, builder.getF32Type()),
        RankedTensorType::get(shape, builder.getI32Type()), logits,
        clauses.bias, k, clauses.score, getLiteral(builder, clauses.groups),
        getLiteral(builder, clauses.keepGroups), clauses.renormalize,
        getLiteral(builder, clauses.scale));
}

LogicalResult MoEGateOp::verify() {
  if (getKeepGroups() && !getGroups())
    return emitOpError("requires groups with keep_groups (C3)");
  return failure(
      failed(verifyRank(*this, 1, getLogits(), "logits", 2)) ||
      failed(verifyRank(*this, 2, getBias(), "bias", 1)) ||
      failed(
          verifyRange(*this, 3, getGroupsAttr(), "groups", 1, kMaxExperts)) ||
      failed(verifyRange(*this, 3, getKeepGroupsAttr(), "keep_groups", 1,
                         static_cast<int64_t>(getGroups().value_or(1)))) ||
      failed(verifyRange(*this, 5, getKAttr(), "k", 0)) ||
      failed(verifyIsNumber(*this, getScaleAttr(), "scale")) ||
      failed(verifyRank(*this, 6, getWeights(), "weights", 2)) ||
      failed(verifyRank(*this, 6, getExperts(), "experts", 2)) ||
      failed(verifyStaticSizes(*this)));
}

ShapeRules MoEGateOp::getShapeRules() {
  ShapeRules shape;
  SmallVector<Extent, 0> logits = getExtents(getLogits(), "logits");
  shape.require(1, logits[1], SizeRule::AtMost, Extent::ofNumber(kMaxExperts));
  if (getBias())
    requireSizes(shape, 2, getBias(), "bias", logits[1]);
  Extent candidates = logits[1];
  if (getGroups()) {
    Extent groups = Extent::ofScalar(getGroupsAttr(), "groups");
    shape.require(3, groups, SizeRule::Divides, logits[1]);
    Extent size = Extent::of(Extent::CeilQuotient, logits[1], groups,
                             "the size of a group");
    if (getBias())
      shape.require(4, size, SizeRule::AtLeast,
                    Extent::ofNumber(2, "with a bias"));
    if (getKeepGroups())
      candidates = Extent::of(Extent::Product, size,
                              Extent::ofScalar(getKeepGroupsAttr(), ""),
                              "the experts of the kept groups");
  }
  Extent k = Extent::ofScalar(getKAttr(), "k");
  shape.require(5, k, SizeRule::AtMost, candidates);
  shape.addResult(6, getWeights(), "weights", {logits[0], k});
  shape.addResult(6, getExperts(), "experts", {logits[0], k});
  return shape;
}

ArrayRef<FaultKind> MoEGateOp::getFaultKinds() { return {}; }

LogicalResult MoEGateOp::canonicalize(MoEGateOp op, PatternRewriter &rewriter) {
  return foldOperandCasts(op, rewriter);
}

//===----------------------------------------------------------------------===//
// MoEDispatchOp
//===----------------------------------------------------------------------===//

static Extent countDispatchRows(Value experts, int64_t numExperts,
                                int64_t align) {
  Extent choices = countElements(experts, "choices");
  if (align == 1)
    return choices;
  return Extent::of(Extent::Sum, choices,
                    Extent::ofNumber(numExperts * (align - 1)),
                    "the choices and the room to align them");
}

void MoEDispatchOp::build(OpBuilder &builder, OperationState &state,
                          Value tokens, Value experts, int64_t numExperts,
                          const MoEDispatchClauses &clauses) {
  int64_t rows = countDispatchRows(experts, numExperts, clauses.align)
                     .getStatic()
                     .value_or(ShapedType::kDynamic);
  auto withRows = [&](Value tensor) -> Type {
    if (!tensor)
      return nullptr;
    return RankedTensorType::Builder(cast<RankedTensorType>(tensor.getType()))
        .dropDim(0)
        .insertDim(rows, 0);
  };
  build(builder, state, withRows(tokens), experts.getType(),
        RankedTensorType::get({numExperts}, getElementTypeOrSelf(experts)),
        withRows(clauses.scales), tokens, experts, clauses.scales, numExperts,
        clauses.align, clauses.tail);
}

LogicalResult MoEDispatchOp::verify() {
  return failure(
      failed(verifyRank(*this, 1, getTokens(), "tokens", 2)) ||
      failed(verifyRank(*this, 1, getExperts(), "experts", 2)) ||
      failed(verifyRange(*this, 2, getNumExpertsAttr(), "num_experts", 0,
                         INT32_MAX)) ||
      failed(verifyRange(*this, 2, getAlignAttr(), "align", 1, 1 << 16)) ||
      failed(verifyTensor(*this, 3, getRows(), "rows", 2,
                          getElementTypeOrSelf(getTokens()))) ||
      failed(verifyRank(*this, 4, getSlots(), "slots", 2)) ||
      failed(verifyRank(*this, 5, getPerExpert(), "per_expert", 1)) ||
      failed(verifyScales(*this, getScales(), getRowScales(), "row_scales")) ||
      failed(verifyStaticSizes(*this)));
}

ShapeRules MoEDispatchOp::getShapeRules() {
  ShapeRules shape;
  SmallVector<Extent, 0> tokens = getExtents(getTokens(), "tokens");
  Extent rows = countDispatchRows(getExperts(), getNumExpertsAttr().getInt(),
                                  static_cast<int64_t>(getAlign()));
  requireSizes(shape, 1, getExperts(), "experts", tokens[0]);
  for (Value indices : {getSlots(), getPerExpert()})
    requireFits(shape, 8, rows, indices);
  shape.addResult(3, getRows(), "rows", {rows, tokens[1]});
  shape.addResult(4, getSlots(), "slots", getExtents(getExperts(), "experts"));
  shape.addResult(5, getPerExpert(), "per_expert",
                  Extent::ofScalar(getNumExpertsAttr(), "num_experts"));
  addScaleRules(shape, getScales(), tokens[0], getRowScales(), "row_scales",
                rows);
  return shape;
}

ArrayRef<FaultKind> MoEDispatchOp::getFaultKinds() {
  static constexpr FaultKind kKinds[] = {
      {"experts", "a choice must name an expert, or be -1"}};
  return kKinds;
}

LogicalResult MoEDispatchOp::canonicalize(MoEDispatchOp op,
                                          PatternRewriter &rewriter) {
  if (!op.getScales() || !op.getRowScales().use_empty())
    return foldOperandCasts(op, rewriter);
  dropLastResult(op, 1, rewriter);
  return success();
}

//===----------------------------------------------------------------------===//
// MoEReRoutingOp
//===----------------------------------------------------------------------===//

void MoEReRoutingOp::build(OpBuilder &builder, OperationState &state,
                           Value tokens, Value counts, Type indexType,
                           const ReRoutingClauses &clauses) {
  auto tokensType = cast<RankedTensorType>(tokens.getType());
  auto countsType = cast<RankedTensorType>(counts.getType());
  build(builder, state, tokensType,
        tokensType.clone(tokensType.getShape().take_front(1), indexType),
        countsType.clone(countsType.getShape().take_back(1)),
        clauses.scales ? clauses.scales.getType() : nullptr, tokens, counts,
        clauses.scales, clauses.idxType, clauses.cumulative, clauses.tail);
}

LogicalResult MoEReRoutingOp::verify() {
  if (failed(verifyRank(*this, 1, getTokens(), "tokens", 2)) ||
      failed(verifyRank(*this, 2, getCounts(), "counts", 2)) ||
      failed(verifyRank(*this, 3, getRouted(), "routed", 2)) ||
      failed(verifyElementType(*this, 3, getRouted(), "routed",
                               getElementTypeOrSelf(getTokens()))) ||
      failed(verifyRank(*this, 4, getIndex(), "index", 1)) ||
      failed(verifyRank(*this, 5, getPerExpert(), "per_expert", 1)) ||
      failed(verifyElementType(*this, 5, getPerExpert(), "per_expert",
                               getElementTypeOrSelf(getCounts()))) ||
      failed(
          verifyScales(*this, getScales(), getRoutedScales(), "routed_scales")))
    return failure();
  return verifyStaticSizes(*this);
}

ShapeRules MoEReRoutingOp::getShapeRules() {
  ShapeRules shape;
  SmallVector<Extent, 0> tokens = getExtents(getTokens(), "tokens");
  for (Value indices : {getIndex(), getCounts()})
    requireFits(shape, 8, tokens[0], indices);
  shape.addResult(3, getRouted(), "routed", tokens);
  shape.addResult(4, getIndex(), "index", tokens[0]);
  shape.addResult(5, getPerExpert(), "per_expert",
                  Extent::ofDim(getCounts(), 1, "counts"));
  addScaleRules(shape, getScales(), tokens[0], getRoutedScales(),
                "routed_scales", tokens[0]);
  return shape;
}

ArrayRef<FaultKind> MoEReRoutingOp::getFaultKinds() {
  static constexpr FaultKind kKinds[] = {
      {"counts", "a count must not be negative"},
      {"counts", "the counts must not add up to more than the tokens"}};
  return kKinds;
}

LogicalResult MoEReRoutingOp::canonicalize(MoEReRoutingOp op,
                                           PatternRewriter &rewriter) {
  if (!op.getScales() || !op.getRoutedScales().use_empty())
    return foldOperandCasts(op, rewriter);
  dropLastResult(op, 1, rewriter);
  return success();
}

#define GET_OP_CLASSES
#include "pluck/Dialect/Pluck/IR/MoEOps.cpp.inc"

void PluckDialect::registerMoEOps() {
  addOperations<
#define GET_OP_LIST
#include "pluck/Dialect/Pluck/IR/MoEOps.cpp.inc"
      >();
}
