//===- MoEOps.cpp - Mixture of experts ------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "pluck/Dialect/Pluck/IR/MoEOps.h"

#include "Dialect/Pluck/IR/OperatorSupport.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::pluck;

void MoEReRoutingOp::build(OpBuilder &builder, OperationState &state,
                           Value tokens, Value counts, Type indexType,
                           const ReRoutingClauses &clauses) {
  auto tokensType = cast<RankedTensorType>(tokens.getType());
  auto countsType = cast<RankedTensorType>(counts.getType());
  build(builder, state, tokensType,
        tokensType.clone(tokensType.getShape().take_front(1), indexType),
        countsType.clone(countsType.getShape().take_back(1)),
        clauses.scales ? clauses.scales.getType() : nullptr, tokens, counts,
        clauses.scales, clauses.idxType, clauses.cumulative);
}

static LogicalResult verifyScales(MoEReRoutingOp op) {
  if (static_cast<bool>(op.getScales()) !=
      static_cast<bool>(op.getRoutedScales()))
    return op.emitOpError()
           << "requires 4 results with scales and 3 without, but found "
           << op->getNumResults() << " (C7)";
  if (!op.getScales())
    return success();
  RankedTensorType type = op.getScales().getType();
  if (type.getRank() < 1 || type.getRank() > 3)
    return op.emitOpError()
           << "requires scales to have rank 1, 2 or 3, but found "
           << type.getRank() << " (C6)";
  return failure(
      failed(verifyRank(op, 7, op.getRoutedScales(), "routed_scales",
                        type.getRank())) ||
      failed(verifyElementType(op, 7, op.getRoutedScales(), "routed_scales",
                               type.getElementType())));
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
      failed(verifyScales(*this)))
    return failure();
  return verifyStaticSizes(*this);
}

ShapeRules MoEReRoutingOp::getShapeRules() {
  ShapeRules shape;
  SmallVector<Extent, 0> tokens = getExtents(getTokens(), "tokens");
  if (getElementTypeOrSelf(getIndex()).isInteger(32) ||
      getElementTypeOrSelf(getCounts()).isInteger(32))
    shape.require(8, tokens[0], SizeRule::AtMost, getI32Limit());
  shape.addResult(3, getRouted(), "routed", tokens);
  shape.addResult(4, getIndex(), "index", tokens[0]);
  shape.addResult(5, getPerExpert(), "per_expert",
                  Extent::ofDim(getCounts(), 1, "counts"));
  if (!getScales())
    return shape;
  SmallVector<Extent, 0> scales = getExtents(getScales(), "scales");
  shape.require(6, scales[0], SizeRule::Equals, tokens[0]);
  if (scales.size() == 3)
    shape.require(6, scales[2], SizeRule::Equals, Extent::ofNumber(2));
  shape.addResult(7, getRoutedScales(), "routed_scales", scales);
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
  ValueRange kept = op->getResults().drop_back();
  auto plain = create(rewriter, op.getLoc(), TypeRange(kept),
                      op->getOperands().drop_back(), op.getProperties(),
                      op->getDiscardableAttrDictionary().getValue());
  rewriter.replaceAllUsesWith(kept, plain->getResults());
  rewriter.eraseOp(op);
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
