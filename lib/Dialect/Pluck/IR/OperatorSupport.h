//===- OperatorSupport.h - Shared parts of verifiers and folds ------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_DIALECT_PLUCK_IR_OPERATORSUPPORT_H
#define PLUCK_LIB_DIALECT_PLUCK_IR_OPERATORSUPPORT_H

#include "mlir/IR/PatternMatch.h"
#include "pluck/Dialect/Pluck/IR/Operator.h"

namespace mlir::pluck {

/// Each of these reports a broken constraint, and accepts a null `tensor`.
LogicalResult verifyRank(Operation *op, int constraint, Value tensor,
                         StringRef name, int64_t rank);
LogicalResult verifyElementType(Operation *op, int constraint, Value tensor,
                                StringRef name, Type element);
LogicalResult verifyTensor(Operation *op, int constraint, Value tensor,
                           StringRef name, int64_t rank, Type element);

/// Requires a literal clause, unless it is null, to lie in `[low, high]`.
LogicalResult verifyRange(Operation *op, int constraint, IntegerAttr literal,
                          StringRef name, int64_t low,
                          int64_t high = INT64_MAX);
/// Refuses NaN in a float clause, which may be null.
LogicalResult verifyIsNumber(Operation *op, FloatAttr literal, StringRef name);
/// Refuses a clause that is both a value and a literal, or neither if it
/// `isRequired`.
LogicalResult verifyOneForm(Operation *op, Value value, Attribute literal,
                            StringRef name, bool isRequired = false);

/// Ends a builder that gave each result only its element type, or any tensor of
/// that type. The shapes come from the op's `getShapeRules`. If the op is not
/// valid they are empty, and its verifier says why.
void inferResultShapes(OperationState &state);

/// Every dimension of `tensor`.
SmallVector<Extent, 0> getExtents(Value tensor, StringRef name);

/// Requires the leading dimensions of the operand `tensor` to be `sizes`.
void requireSizes(ShapeRules &shape, int constraint, Value tensor,
                  StringRef name, ArrayRef<Extent> sizes);

/// The bound on a size whose positions are written as i32.
Extent getI32Limit();

/// Requires `size` to fit `indices`, if that is a tensor of i32.
void requireFits(ShapeRules &shape, int constraint, const Extent &size,
                 Value indices);

/// The number of elements of `tensor`.
Extent countElements(Value tensor, StringRef name);

/// The literal for a clause, or null.
IntegerAttr getLiteral(Builder &builder, std::optional<int64_t> number);
FloatAttr getLiteral(Builder &builder, std::optional<double> number);

/// Splits a clause's size into an operand and an attribute. One or both are
/// null.
std::pair<Value, IntegerAttr> splitSize(OpFoldResult size);
/// The same for a float.
std::pair<Value, FloatAttr> splitNumber(Builder &builder, OpFoldResult number);

/// Makes operands skip `tensor.cast`s that only hide static sizes.
LogicalResult foldOperandCasts(OperatorInterface op, PatternRewriter &rewriter);

/// Replaces `op` by one without its last result, and without its last
/// `operands`.
template <typename OpTy>
void dropLastResult(OpTy op, unsigned operands, PatternRewriter &rewriter) {
  ValueRange kept = op->getResults().drop_back();
  auto plain =
      OpTy::create(rewriter, op.getLoc(), TypeRange(kept),
                   op->getOperands().drop_back(operands), op.getProperties(),
                   op->getDiscardableAttrDictionary().getValue());
  rewriter.replaceAllUsesWith(kept, plain->getResults());
  rewriter.eraseOp(op);
}

/// Moves a constant from `operand` into the attribute `literalName`.
LogicalResult foldSizeClause(OperatorInterface op, MutableOperandRange operand,
                             StringAttr literalName, PatternRewriter &rewriter);

} // namespace mlir::pluck

#endif // PLUCK_LIB_DIALECT_PLUCK_IR_OPERATORSUPPORT_H
