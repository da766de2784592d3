//===- Operator.cpp - What every public op has ----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "pluck/Dialect/Pluck/IR/Operator.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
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

Extent Extent::ofDim(Value tensor, int64_t dimension, StringRef tensorName) {
  return {tensor, dimension, 0,
          llvm::formatv("dimension {0} of {1}", dimension, tensorName)};
}

Extent Extent::ofScalar(OpFoldResult scalar, StringRef name) {
  if (auto value = dyn_cast<Value>(scalar))
    return {value, 0, 0, name.str()};
  return ofNumber(cast<IntegerAttr>(cast<Attribute>(scalar)).getInt(), name);
}

Extent Extent::ofNumber(int64_t number, StringRef name) {
  return {nullptr, 0, number, name.str()};
}

Extent Extent::plusOne() const {
  return {source, dimension, addend + 1, "one more than " + name};
}

std::optional<int64_t> Extent::getStatic() const {
  if (!source)
    return addend;
  auto type = dyn_cast<ShapedType>(source.getType());
  if (!type || type.isDynamicDim(dimension))
    return std::nullopt;
  return type.getDimSize(dimension) + addend;
}

OpFoldResult Extent::materialize(OpBuilder &builder, Location loc) const {
  if (std::optional<int64_t> size = getStatic())
    return builder.getIndexAttr(*size);
  Value size = source;
  if (!size.getType().isIndex())
    size = builder.createOrFold<tensor::DimOp>(loc, source, dimension);
  if (addend == 0)
    return size;
  Value more = arith::ConstantIndexOp::create(builder, loc, addend);
  return builder.createOrFold<arith::AddIOp>(loc, size, more);
}

std::string SizeRule::describe(StringRef foundText,
                               StringRef expectedText) const {
  static constexpr StringLiteral kVerbs[] = {"be", "be at least", "be at most",
                                             "divide"};
  std::string origin = expected.name.empty() ? "" : " (" + expected.name + ")";
  return llvm::formatv("requires {0} to {1} {2}{3}, but found {4} (C{5})",
                       found.name, kVerbs[relation], expectedText, origin,
                       foundText, constraint);
}

void ShapeRules::require(int constraint, Extent found,
                         SizeRule::Relation relation, Extent expected) {
  rules.push_back(
      {constraint, std::move(found), relation, std::move(expected)});
}

void ShapeRules::addResult(int constraint, Value result, StringRef name,
                           ArrayRef<Extent> sizes) {
  auto type = cast<ShapedType>(result.getType());
  SmallVector<Extent, 0> &resultSizes = results.emplace_back(sizes);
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
      OpFoldResult size = extent.materialize(builder, op.getLoc());
      // Upstream wants a value for every dynamic size, even a known one.
      if (type.isDynamicDim(shape.size()))
        size = getValueOrCreateConstantIndexOp(builder, op.getLoc(), size);
      shape.push_back(size);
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
