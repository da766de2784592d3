//===- CombineOps.cpp - MoE's combine and its gradients -------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "pluck/Dialect/Pluck/IR/CombineOps.h"

#include "Dialect/Pluck/IR/Clauses.h"
#include "Dialect/Pluck/IR/EmbeddingSupport.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::pluck;

//===----------------------------------------------------------------------===//
// MoECombineOp
//===----------------------------------------------------------------------===//

void MoECombineOp::build(OpBuilder &builder, OperationState &state, Value rows,
                         Value slots, Value weights) {
  auto type = cast<RankedTensorType>(rows.getType());
  SmallVector<int64_t> shape(
      cast<ShapedType>(slots.getType()).getShape().take_front(1));
  llvm::append_range(shape, type.getShape().take_back(1));
  build(builder, state, type.clone(shape), rows, slots, weights);
}

LogicalResult MoECombineOp::verify() {
  return failure(failed(verifyRank(*this, 1, getRows(), "rows", 2)) ||
                 failed(verifyRank(*this, 1, getSlots(), "slots", 2)) ||
                 failed(verifyRank(*this, 2, getWeights(), "weights", 2)) ||
                 failed(verifyTensor(*this, 3, getOut(), "out", 2,
                                     getElementTypeOrSelf(getRows()))) ||
                 failed(verifyStaticSizes(*this)));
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
  build(builder, state,
        getGradientTypes(grad, slots, staticRows, /*isSparse=*/false), grad,
        slots, dynamicRows, staticRows, weights);
}

LogicalResult MoECombineGradOp::verify() {
  return failure(failed(verifyRank(*this, 1, getGrad(), "grad", 2)) ||
                 failed(verifyRank(*this, 1, getSlots(), "slots", 2)) ||
                 failed(verifyRank(*this, 1, getWeights(), "weights", 2)) ||
                 failed(verifyClauses(*this, 0)) ||
                 failed(verifyGradient(*this, 3, getGrad())) ||
                 failed(verifyStaticSizes(*this)));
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
  build(builder, state, cast<ShapedType>(slots.getType()).clone(weightType),
        grad, rows, slots);
}

LogicalResult MoECombineWeightsGradOp::verify() {
  return failure(failed(verifyRank(*this, 1, getGrad(), "grad", 2)) ||
                 failed(verifyRank(*this, 1, getSlots(), "slots", 2)) ||
                 failed(verifyTensor(*this, 2, getRows(), "rows", 2,
                                     getElementTypeOrSelf(getGrad()))) ||
                 failed(verifyRank(*this, 3, getDWeights(), "d_weights", 2)) ||
                 failed(verifyStaticSizes(*this)));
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
#include "pluck/Dialect/Pluck/IR/CombineOps.cpp.inc"

void PluckDialect::registerCombineOps() {
  addOperations<
#define GET_OP_LIST
#include "pluck/Dialect/Pluck/IR/CombineOps.cpp.inc"
      >();
}
