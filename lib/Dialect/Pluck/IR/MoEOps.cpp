//===- MoEOps.cpp - Mixture of experts ------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "pluck/Dialect/Pluck/IR/MoEOps.h"

#include "Dialect/Pluck/IR/Clauses.h"
#include "Dialect/Pluck/IR/EmbeddingSupport.h"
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
  return verifyElementType(op, 7, moved, movedName, type.getElementType());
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
  build(builder, state, builder.getF32Type(), builder.getI32Type(), logits,
        clauses.bias, k, clauses.score, getLiteral(builder, clauses.groups),
        getLiteral(builder, clauses.keepGroups), clauses.renormalize,
        getLiteral(builder, clauses.scale));
  inferResultShapes(state);
}

LogicalResult MoEGateOp::verifyTypes() {
  if (getKeepGroups() && !getGroups())
    return emitOpError("requires groups with keep_groups (C3)");
  if (getLogits().getType().getRank() == 0)
    return emitOpError(
        "requires logits to have rank 1 or more, but found 0 (C1)");
  return failure(
      failed(verifyRank(*this, 2, getBias(), "bias", 1)) ||
      failed(
          verifyRange(*this, 3, getGroupsAttr(), "groups", 1, kMaxExperts)) ||
      failed(verifyRange(*this, 3, getKeepGroupsAttr(), "keep_groups", 1,
                         static_cast<int64_t>(getGroups().value_or(1)))) ||
      failed(verifyRange(*this, 5, getKAttr(), "k", 0)) ||
      failed(verifyIsNumber(*this, getScaleAttr(), "scale")));
}

ShapeRules MoEGateOp::getShapeRules() {
  ShapeRules shape;
  SmallVector<Extent, 0> sizes = getExtents(getLogits(), "logits");
  Extent experts = sizes.back();
  shape.require(1, experts, SizeRule::AtMost, Extent::ofNumber(kMaxExperts));
  if (getBias())
    requireSizes(shape, 2, getBias(), "bias", experts);
  Extent candidates = experts;
  if (getGroups()) {
    Extent groups = Extent::ofScalar(getGroupsAttr(), "groups");
    shape.require(3, groups, SizeRule::Divides, experts);
    Extent size = Extent::of(Extent::CeilQuotient, experts, groups,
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
  sizes.back() = k;
  shape.addResult(6, getWeights(), "weights", sizes);
  shape.addResult(6, getExperts(), "experts", sizes);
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
  Type rows = tokens.getType();
  Type scales = clauses.scales ? clauses.scales.getType() : nullptr;
  if (clauses.quantize) {
    rows = builder.getType<Float8E4M3FNType>();
    scales = builder.getF32Type();
  }
  build(builder, state, rows, experts.getType(), experts.getType(), scales,
        tokens, experts, clauses.scales, clauses.expertMap, numExperts,
        clauses.align, clauses.tail, getLiteral(builder, clauses.quantize));
  inferResultShapes(state);
}

static LogicalResult verifyQuantized(MoEDispatchOp op) {
  int64_t group = op.getQuantizeAttr().getInt();
  if (group < 16 || !llvm::isPowerOf2_64(group))
    return op.emitOpError()
           << "requires quantize to be a power of two from 16 on, but found "
           << group << " (C10)";
  if (op.getScales())
    return op.emitOpError(
        "requires either scales or quantize, but found both (C10)");
  if (Type element = getElementTypeOrSelf(op.getTokens());
      !isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(element))
    return op.emitOpError()
           << "requires tokens of f16, bf16, f32 or f64 to quantize, but found "
           << element << " (C10)";
  if (!op.getRowScales())
    return op.emitOpError("requires 4 results with quantize, but found 3 (C7)");
  Builder types(op);
  return failure(failed(verifyElementType(op, 3, op.getRows(), "rows",
                                          types.getType<Float8E4M3FNType>())) ||
                 failed(verifyElementType(op, 7, op.getRowScales(),
                                          "row_scales", types.getF32Type())));
}

LogicalResult MoEDispatchOp::verifyTypes() {
  if (failed(verifyRank(*this, 1, getTokens(), "tokens", 2)) ||
      failed(verifyRank(*this, 1, getExperts(), "experts", 2)) ||
      failed(verifyRange(*this, 2, getNumExpertsAttr(), "num_experts", 0,
                         INT32_MAX)) ||
      failed(verifyRange(*this, 2, getAlignAttr(), "align", 1, 1 << 16)) ||
      failed(verifyRank(*this, 9, getExpertMap(), "expert_map", 1)))
    return failure();
  if (getQuantize())
    return verifyQuantized(*this);
  return failure(
      failed(verifyElementType(*this, 3, getRows(), "rows",
                               getElementTypeOrSelf(getTokens()))) ||
      failed(verifyScales(*this, getScales(), getRowScales(), "row_scales")));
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
  if (getQuantize())
    shape.addResult(7, getRowScales(), "row_scales",
                    {rows, Extent::of(Extent::CeilQuotient, tokens[1],
                                      Extent::ofScalar(getQuantizeAttr(), ""),
                                      "the groups of a row")});
  return shape;
}

ArrayRef<FaultKind> MoEDispatchOp::getFaultKinds() {
  static constexpr FaultKind kKinds[] = {
      {"experts", "a choice must name an expert, or be -1"},
      {"expert_map", "an entry must name a local expert, or be -1"}};
  return ArrayRef(kKinds).take_front(getExpertMap() ? 2 : 1);
}

LogicalResult MoEDispatchOp::canonicalize(MoEDispatchOp op,
                                          PatternRewriter &rewriter) {
  if (!op.getScales() || !op.getRowScales().use_empty())
    return foldOperandCasts(op, rewriter);
  op.getScalesMutable().clear();
  dropLastResult(op, 0, rewriter);
  return success();
}

//===----------------------------------------------------------------------===//
// MoEReRoutingOp
//===----------------------------------------------------------------------===//

void MoEReRoutingOp::build(OpBuilder &builder, OperationState &state,
                           Value tokens, Value counts, Type indexType,
                           const ReRoutingClauses &clauses) {
  build(builder, state, tokens.getType(), indexType, counts.getType(),
        clauses.scales ? clauses.scales.getType() : nullptr, tokens, counts,
        clauses.scales, clauses.idxType, clauses.cumulative, clauses.tail);
  inferResultShapes(state);
}

LogicalResult MoEReRoutingOp::verifyTypes() {
  return failure(
      failed(verifyRank(*this, 1, getTokens(), "tokens", 2)) ||
      failed(verifyRank(*this, 2, getCounts(), "counts", 2)) ||
      failed(verifyElementType(*this, 3, getRouted(), "routed",
                               getElementTypeOrSelf(getTokens()))) ||
      failed(verifyElementType(*this, 5, getPerExpert(), "per_expert",
                               getElementTypeOrSelf(getCounts()))) ||
      failed(verifyScales(*this, getScales(), getRoutedScales(),
                          "routed_scales")));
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

//===----------------------------------------------------------------------===//
// MoECombineOp
//===----------------------------------------------------------------------===//

void MoECombineOp::build(OpBuilder &builder, OperationState &state, Value rows,
                         Value slots, Value weights) {
  build(builder, state, rows.getType(), rows, slots, weights);
  inferResultShapes(state);
}

LogicalResult MoECombineOp::verifyTypes() {
  return failure(failed(verifyRank(*this, 1, getRows(), "rows", 2)) ||
                 failed(verifyRank(*this, 1, getSlots(), "slots", 2)) ||
                 failed(verifyRank(*this, 2, getWeights(), "weights", 2)) ||
                 failed(verifyElementType(*this, 3, getOut(), "out",
                                          getElementTypeOrSelf(getRows()))));
}

ShapeRules MoECombineOp::getShapeRules() {
  ShapeRules shape;
  SmallVector<Extent, 0> slots = getExtents(getSlots(), "slots");
  if (getWeights())
    requireSizes(shape, 2, getWeights(), "weights", slots);
  shape.addResult(3, getOut(), "out",
                  {slots[0], Extent::ofDim(getRows(), 1, "rows")});
  return shape;
}

PLUCK_DEFINE_ID_METHODS(MoECombineOp)

//===----------------------------------------------------------------------===//
// MoECombineGradOp
//===----------------------------------------------------------------------===//

void MoECombineGradOp::build(OpBuilder &builder, OperationState &state,
                             Value grad, Value slots, OpFoldResult rows,
                             Value weights) {
  auto [dynamicRows, staticRows] = splitSize(rows);
  build(builder, state, grad.getType(), grad, slots, dynamicRows, staticRows,
        weights);
  inferResultShapes(state);
}

LogicalResult MoECombineGradOp::verifyTypes() {
  return failure(failed(verifyRank(*this, 1, getGrad(), "grad", 2)) ||
                 failed(verifyRank(*this, 1, getSlots(), "slots", 2)) ||
                 failed(verifyRank(*this, 1, getWeights(), "weights", 2)) ||
                 failed(verifyClauses(*this, 0)) ||
                 failed(verifyGradient(*this, 3, getGrad())));
}

ShapeRules MoECombineGradOp::getShapeRules() {
  ShapeRules shape;
  requireSizes(shape, 1, getSlots(), "slots",
               Extent::ofDim(getGrad(), 0, "grad"));
  if (getWeights())
    requireSizes(shape, 1, getWeights(), "weights",
                 getExtents(getSlots(), "slots"));
  addGradientRules(shape, *this, 2, getSlots(), getRowsOf(*this));
  return shape;
}

PLUCK_DEFINE_ID_METHODS(MoECombineGradOp)

//===----------------------------------------------------------------------===//
// MoECombineWeightsGradOp
//===----------------------------------------------------------------------===//

void MoECombineWeightsGradOp::build(OpBuilder &builder, OperationState &state,
                                    Value grad, Value rows, Value slots,
                                    FloatType weightType) {
  build(builder, state, weightType, grad, rows, slots);
  inferResultShapes(state);
}

LogicalResult MoECombineWeightsGradOp::verifyTypes() {
  return failure(failed(verifyRank(*this, 1, getGrad(), "grad", 2)) ||
                 failed(verifyRank(*this, 1, getSlots(), "slots", 2)) ||
                 failed(verifyTensor(*this, 2, getRows(), "rows", 2,
                                     getElementTypeOrSelf(getGrad()))));
}

ShapeRules MoECombineWeightsGradOp::getShapeRules() {
  ShapeRules shape;
  SmallVector<Extent, 0> grad = getExtents(getGrad(), "grad");
  requireSizes(shape, 1, getSlots(), "slots", grad[0]);
  shape.require(2, Extent::ofDim(getRows(), 1, "rows"), SizeRule::Equals,
                grad[1]);
  shape.addResult(3, getDWeights(), "d_weights",
                  getExtents(getSlots(), "slots"));
  return shape;
}

PLUCK_DEFINE_ID_METHODS(MoECombineWeightsGradOp)

#define GET_OP_CLASSES
#include "pluck/Dialect/Pluck/IR/MoEOps.cpp.inc"

void PluckDialect::registerMoEOps() {
  addOperations<
#define GET_OP_LIST
#include "pluck/Dialect/Pluck/IR/MoEOps.cpp.inc"
      >();
}
