//===- Operator.cpp - What every public op has ----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "pluck/Dialect/Pluck/IR/Operator.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::pluck;

#include "pluck/Dialect/Pluck/IR/Operator.cpp.inc"

bool pluck::isCopyable(Type type) {
  return type.isIntOrFloat() && !type.isTF32() &&
         llvm::is_contained({8U, 16U, 32U, 64U}, type.getIntOrFloatBitWidth());
}

bool pluck::isPlainTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getRank() <= 8 && !tensor.getEncoding();
}

FloatType pluck::getSumType(Type element) {
  if (element.isF64())
    return cast<FloatType>(element);
  return Float32Type::get(element.getContext());
}

Extent Extent::ofDim(Value tensor, int64_t dimension, StringRef tensorName) {
  return {tensor, dimension,
          llvm::formatv("dimension {0} of {1}", dimension, tensorName)};
}

Extent Extent::ofScalar(OpFoldResult scalar, StringRef name) {
  if (auto value = dyn_cast<Value>(scalar))
    return {value, 0, name.str()};
  return ofNumber(cast<IntegerAttr>(cast<Attribute>(scalar)).getInt(), name);
}

Extent Extent::ofNumber(int64_t number, StringRef name) {
  return {nullptr, number, name.str()};
}

Extent Extent::of(Formula formula, Extent lhs, Extent rhs, const Twine &name) {
  return {nullptr, 0, name.str(), formula, {std::move(lhs), std::move(rhs)}};
}

Extent Extent::plusOne() const {
  return of(Sum, *this, ofNumber(1), "one more than " + name);
}

std::optional<int64_t> Extent::getStatic() const {
  if (formula != None) {
    std::optional<int64_t> lhs = parts[0].getStatic();
    std::optional<int64_t> rhs = parts[1].getStatic();
    if (!lhs || !rhs)
      return std::nullopt;
    if (formula == CeilQuotient)
      return llvm::divideCeilSigned(*lhs, *rhs);
    return formula == Sum ? llvm::checkedAdd(*lhs, *rhs)
                          : llvm::checkedMul(*lhs, *rhs);
  }
  if (!source)
    return number;
  auto type = dyn_cast<ShapedType>(source.getType());
  if (!type || type.isDynamicDim(number))
    return std::nullopt;
  return type.getDimSize(number);
}

Value Extent::materialize(OpBuilder &builder, Location loc,
                          function_ref<Value(Value, int64_t)> getDim) const {
  if (std::optional<int64_t> size = getStatic())
    return arith::ConstantIndexOp::create(builder, loc, *size);
  if (formula == None)
    return source.getType().isIndex() ? source : getDim(source, number);
  Value lhs = parts[0].materialize(builder, loc, getDim);
  Value rhs = parts[1].materialize(builder, loc, getDim);
  if (formula == CeilQuotient)
    return builder.createOrFold<arith::CeilDivSIOp>(loc, lhs, rhs);
  return formula == Sum ? builder.createOrFold<arith::AddIOp>(loc, lhs, rhs)
                        : builder.createOrFold<arith::MulIOp>(loc, lhs, rhs);
}

std::string SizeRule::describe(StringRef foundText,
                               StringRef expectedText) const {
  static constexpr StringLiteral kVerbs[] = {"be", "be at least", "be at most",
                                             "divide"};
  std::string origin = expected.name.empty() ? "" : " (" + expected.name + ")";
  std::string text = llvm::formatv(
      "requires {0} to {1} {2}{3}, but found {4} (C{5})", found.name,
      kVerbs[relation], expectedText, origin, foundText, constraint);
  for (auto [i, other] : llvm::enumerate(alternatives))
    text += (i == 0 ? "; it may also be " : " or ") + other.name;
  return text;
}

void ShapeRules::require(int constraint, Extent found,
                         SizeRule::Relation relation, Extent expected,
                         ArrayRef<Extent> alternatives) {
  rules.push_back({constraint, std::move(found), relation, std::move(expected),
                   alternatives});
}

void ShapeRules::addResult(int constraint, Value result, StringRef name,
                           ArrayRef<Extent> sizes) {
  auto type = cast<ShapedType>(result.getType());
  SmallVector<Extent, 0> &resultSizes = results.emplace_back(sizes);
  resultLabels.emplace_back(constraint, name);
  if (std::cmp_not_equal(type.getRank(), sizes.size()))
    return;
  for (int64_t i = 0; i < type.getRank(); ++i) {
    if (type.isDynamicDim(i))
      continue;
    resultSizes[i] = Extent::ofDim(result, i, name);
    require(constraint, resultSizes[i], SizeRule::Equals, sizes[i]);
  }
}

ReifiedRankedShapedTypeDims pluck::reifyResultSizes(OpBuilder &builder,
                                                    OperatorInterface op) {
  ReifiedRankedShapedTypeDims shapes;
  ShapeRules rules = op.getShapeRules();
  for (auto [result, sizes] : llvm::zip(op->getResults(), rules.results)) {
    auto type = cast<ShapedType>(result.getType());
    SmallVector<OpFoldResult> &shape = shapes.emplace_back();
    for (const Extent &extent : sizes) {
      // Upstream wants a value for every dynamic size, even a known one.
      if (type.isDynamicDim(shape.size()))
        shape.push_back(extent.materialize(
            builder, op.getLoc(), [&](Value tensor, int64_t i) {
              return builder.createOrFold<tensor::DimOp>(op.getLoc(), tensor,
                                                         i);
            }));
      else
        shape.push_back(builder.getIndexAttr(type.getDimSize(shape.size())));
    }
  }
  return shapes;
}

Speculation::Speculatability
pluck::detail::getSpeculatability(OperatorInterface op) {
  bool cannotFail =
      op.getFaultKinds().empty() &&
      llvm::all_of(op.getShapeRules().rules, [](const SizeRule &rule) {
        return rule.found.getStatic() && rule.expected.getStatic();
      });
  return cannotFail ? Speculation::Speculatable : Speculation::NotSpeculatable;
}
