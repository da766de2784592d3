//===- OperatorSupport.cpp - Shared parts of verifiers and folds ----------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/IR/OperatorSupport.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/Threading.h"

using namespace mlir;
using namespace mlir::pluck;

LogicalResult pluck::verifyRank(Operation *op, int constraint, Value tensor,
                                StringRef name, int64_t rank) {
  int64_t found = tensor ? cast<ShapedType>(tensor.getType()).getRank() : rank;
  if (found == rank)
    return success();
  return op->emitOpError() << "requires " << name << " to have rank " << rank
                           << ", but found " << found << " (C" << constraint
                           << ")";
}

LogicalResult pluck::verifyElementType(Operation *op, int constraint,
                                       Value tensor, StringRef name,
                                       Type element) {
  if (!tensor || getElementTypeOrSelf(tensor) == element)
    return success();
  return op->emitOpError() << "requires " << name << " to hold " << element
                           << ", but found " << getElementTypeOrSelf(tensor)
                           << " (C" << constraint << ")";
}

LogicalResult pluck::verifyTensor(Operation *op, int constraint, Value tensor,
                                  StringRef name, int64_t rank, Type element) {
  return failure(
      failed(verifyRank(op, constraint, tensor, name, rank)) ||
      failed(verifyElementType(op, constraint, tensor, name, element)));
}

LogicalResult pluck::verifyRange(Operation *op, int constraint,
                                 IntegerAttr literal, StringRef name,
                                 int64_t low, int64_t high) {
  if (!literal || (literal.getInt() >= low && literal.getInt() <= high))
    return success();
  bool isLow = literal.getInt() < low;
  return op->emitOpError() << "requires " << name << " to be at "
                           << (isLow ? "least " : "most ")
                           << (isLow ? low : high) << ", but found "
                           << literal.getInt() << " (C" << constraint << ")";
}

LogicalResult pluck::verifyIsNumber(Operation *op, FloatAttr literal,
                                    StringRef name) {
  if (literal && literal.getValue().isNaN())
    return op->emitOpError()
           << "requires " << name << " to be a number, but found NaN";
  return success();
}

LogicalResult pluck::verifyOneForm(Operation *op, Value value,
                                   Attribute literal, StringRef name,
                                   bool isRequired) {
  if ((value && literal) || (isRequired && !value && !literal))
    return op->emitOpError()
           << "requires " << name << " as either a literal or a value";
  return success();
}

static bool holds(int64_t found, SizeRule::Relation relation,
                  int64_t expected) {
  switch (relation) {
  case SizeRule::Equals:
    return found == expected;
  case SizeRule::AtLeast:
    return found >= expected;
  case SizeRule::AtMost:
    return found <= expected;
  case SizeRule::Divides:
    return found == 0 ? expected == 0 : expected % found == 0;
  }
  llvm_unreachable("unknown relation");
}

/// The message of the first rule that static sizes break.
static std::optional<std::string> findBrokenRule(const ShapeRules &shape) {
  for (const SizeRule &rule : shape.rules) {
    std::optional<int64_t> found = rule.found.getStatic();
    std::optional<int64_t> expected = rule.expected.getStatic();
    if (found && expected && !holds(*found, rule.relation, *expected) &&
        llvm::none_of(rule.alternatives, [&](const Extent &other) {
          return other.getStatic().value_or(*found) == *found;
        }))
      return rule.describe(std::to_string(*found), std::to_string(*expected));
  }
  return std::nullopt;
}

LogicalResult pluck::detail::verifyOperator(OperatorInterface op) {
  if (failed(op.verifyTypes()))
    return failure();
  ShapeRules shape = op.getShapeRules();
  for (auto [result, sizes, label] :
       llvm::zip_equal(op->getResults(), shape.results, shape.resultLabels))
    if (failed(verifyRank(op, label.first, result, label.second,
                          static_cast<int64_t>(sizes.size()))))
      return failure();
  if (std::optional<std::string> message = findBrokenRule(shape))
    return op->emitOpError(*message);
  return success();
}

static LogicalResult verifyTypesSilently(OperatorInterface op) {
  // The context's handlers also see what other threads report.
  ScopedDiagnosticHandler silence(
      op.getContext(), [self = llvm::get_threadid()](Diagnostic &) {
        return success(llvm::get_threadid() == self);
      });
  return op.verifyTypes();
}

void pluck::inferResultShapes(OperationState &state) {
  for (Type &type : state.types)
    type = RankedTensorType::get({}, getElementTypeOrSelf(type));
  OwningOpRef<Operation *> draft = Operation::create(state);
  auto op = cast<OperatorInterface>(*draft);
  if (failed(verifyTypesSilently(op)))
    return;
  ShapeRules shape = op.getShapeRules();
  for (auto [type, sizes] : llvm::zip_equal(state.types, shape.results))
    type = cast<ShapedType>(type).clone(
        llvm::map_to_vector(sizes, [](const Extent &extent) {
          int64_t size = extent.getStatic().value_or(-1);
          return size < 0 ? ShapedType::kDynamic : size;
        }));
}

SmallVector<Extent, 0> pluck::getExtents(Value tensor, StringRef name) {
  SmallVector<Extent, 0> extents;
  for (int64_t i : llvm::seq(cast<ShapedType>(tensor.getType()).getRank()))
    extents.push_back(Extent::ofDim(tensor, i, name));
  return extents;
}

void pluck::requireSizes(ShapeRules &shape, int constraint, Value tensor,
                         StringRef name, ArrayRef<Extent> sizes) {
  for (auto [found, expected] : llvm::zip(getExtents(tensor, name), sizes))
    shape.require(constraint, found, SizeRule::Equals, expected);
}

Extent pluck::getI32Limit() {
  return Extent::ofNumber(INT32_MAX, "the limit of i32; use i64");
}

void pluck::requireFits(ShapeRules &shape, int constraint, const Extent &size,
                        Value indices) {
  if (getElementTypeOrSelf(indices).isInteger(32))
    shape.require(constraint, size, SizeRule::AtMost, getI32Limit());
}

Extent pluck::countElements(Value tensor, StringRef name) {
  std::string text = ("the number of " + name).str();
  Extent count = Extent::ofNumber(1, text);
  for (const Extent &size : getExtents(tensor, name))
    count = Extent::of(Extent::Product, count, size, text);
  return count;
}

IntegerAttr pluck::getLiteral(Builder &builder, std::optional<int64_t> number) {
  return number ? builder.getI64IntegerAttr(*number) : nullptr;
}

FloatAttr pluck::getLiteral(Builder &builder, std::optional<double> number) {
  return number ? builder.getF64FloatAttr(*number) : nullptr;
}

std::pair<Value, FloatAttr> pluck::splitNumber(Builder &builder,
                                               OpFoldResult number) {
  if (auto literal = dyn_cast_if_present<Attribute>(number))
    return {nullptr, builder.getF64FloatAttr(
                         cast<FloatAttr>(literal).getValueAsDouble())};
  return {dyn_cast_if_present<Value>(number), nullptr};
}

std::pair<Value, IntegerAttr> pluck::splitSize(OpFoldResult size) {
  auto literal = dyn_cast_if_present<Attribute>(size);
  if (!literal)
    return {dyn_cast_if_present<Value>(size), nullptr};
  return {nullptr, IntegerAttr::get(IntegerType::get(literal.getContext(), 64),
                                    cast<IntegerAttr>(literal).getInt())};
}

/// Keeps `change` unless it shows the verifier a broken rule. Such a rule is
/// left to the host code, since a fold must give valid IR.
static LogicalResult changeIfValid(OperatorInterface op,
                                   PatternRewriter &rewriter,
                                   function_ref<void()> change,
                                   function_ref<void()> undo) {
  rewriter.startOpModification(op);
  change();
  if (findBrokenRule(op.getShapeRules())) {
    undo();
    rewriter.cancelOpModification(op);
    return rewriter.notifyMatchFailure(
        op, "the folded op would break a rule on its sizes");
  }
  rewriter.finalizeOpModification(op);
  return success();
}

LogicalResult pluck::foldOperandCasts(OperatorInterface op,
                                      PatternRewriter &rewriter) {
  for (OpOperand &operand : op->getOpOperands()) {
    auto castOp = operand.get().getDefiningOp<tensor::CastOp>();
    if (castOp && tensor::canFoldIntoConsumerOp(castOp) &&
        succeeded(changeIfValid(
            op, rewriter, [&] { operand.set(castOp.getSource()); },
            [&] { operand.set(castOp); })))
      return success();
  }
  return rewriter.notifyMatchFailure(op,
                                     "no operand is a cast that can be folded");
}

LogicalResult pluck::foldSizeClause(OperatorInterface op,
                                    MutableOperandRange operand,
                                    StringAttr literalName,
                                    PatternRewriter &rewriter) {
  if (operand.empty())
    return rewriter.notifyMatchFailure(op, "the clause is absent or a literal");
  Value value = operand[0].get();
  std::optional<int64_t> number = getConstantIntValue(value);
  if (!number)
    return rewriter.notifyMatchFailure(op, "the clause is not a constant");
  return changeIfValid(
      op, rewriter,
      [&] {
        operand.clear();
        op->setAttr(literalName, rewriter.getI64IntegerAttr(*number));
      },
      [&] {
        operand.assign(value);
        op->setInherentAttr(literalName, nullptr);
      });
}
