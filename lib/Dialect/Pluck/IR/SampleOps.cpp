//===- SampleOps.cpp - Sampling -------------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "pluck/Dialect/Pluck/IR/SampleOps.h"

#include "Dialect/Pluck/IR/OperatorSupport.h"

using namespace mlir;
using namespace mlir::pluck;

void SampleOp::build(OpBuilder &builder, OperationState &state, Value logits,
                     Value uniform, Type indexType,
                     const SampleClauses &clauses) {
  build(builder, state, indexType, clauses.cutoffs ? logits.getType() : nullptr,
        logits, uniform, clauses.temperature, clauses.topK, clauses.topP,
        clauses.minP);
  inferResultShapes(state);
}

/// The operands with a number for each row, and their names.
static SmallVector<std::pair<Value, StringRef>> getRowOperands(SampleOp op) {
  return {{op.getUniform(), "uniform"},
          {op.getTemperature(), "temperature"},
          {op.getTopK(), "top_k"},
          {op.getTopP(), "top_p"},
          {op.getMinP(), "min_p"}};
}

LogicalResult SampleOp::verifyTypes() {
  if (failed(verifyRank(*this, 1, getLogits(), "logits", 2)))
    return failure();
  for (auto [operand, name] : getRowOperands(*this))
    if (failed(verifyRank(*this, 2, operand, name, 1)))
      return failure();
  return verifyElementType(*this, 4, getCutoffs(), "cutoffs",
                           getElementTypeOrSelf(getLogits()));
}

ShapeRules SampleOp::getShapeRules() {
  ShapeRules shape;
  SmallVector<Extent, 0> logits = getExtents(getLogits(), "logits");
  shape.require(1, logits[1], SizeRule::AtMost, Extent::ofNumber(INT32_MAX));
  for (auto [operand, name] : getRowOperands(*this))
    if (operand)
      requireSizes(shape, 2, operand, name, logits[0]);
  shape.addResult(3, getTokens(), "tokens", logits[0]);
  if (getCutoffs())
    shape.addResult(4, getCutoffs(), "cutoffs", logits[0]);
  return shape;
}

ArrayRef<FaultKind> SampleOp::getFaultKinds() {
  static constexpr FaultKind kKinds[] = {
      {"logits", "a logit must not be NaN", /*isFloat=*/true},
      {"logits", "a row must have a logit above -inf", /*isFloat=*/true},
      {"uniform", "a uniform must be at least 0 and below 1", /*isFloat=*/true},
      {"temperature", "a temperature must be at least 0", /*isFloat=*/true},
      {"top_p", "top_p must be from 0 to 1", /*isFloat=*/true},
      {"min_p", "min_p must be from 0 to 1", /*isFloat=*/true}};
  return kKinds;
}

LogicalResult SampleOp::canonicalize(SampleOp op, PatternRewriter &rewriter) {
  if (!op.getCutoffs() || !op.getCutoffs().use_empty())
    return foldOperandCasts(op, rewriter);
  dropLastResult(op, 0, rewriter);
  return success();
}

#define GET_OP_CLASSES
#include "pluck/Dialect/Pluck/IR/SampleOps.cpp.inc"

void PluckDialect::registerSampleOps() {
  addOperations<
#define GET_OP_LIST
#include "pluck/Dialect/Pluck/IR/SampleOps.cpp.inc"
      >();
}
