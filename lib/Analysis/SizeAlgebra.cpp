//===- SizeAlgebra.cpp - Proves sizes equal -------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/SizeAlgebra.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "pluck/Dialect/Pluck/IR/Operator.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::pluck;

/// Past these a number is an unknown, which bounds the stack and the time.
static constexpr unsigned kMaxDepth = 400, kMaxTerms = 16;

Polynomial SizeAlgebra::ofNumber(int64_t number) {
  return number == 0 ? Polynomial() : Polynomial{{{}, number}};
}

std::optional<int64_t> SizeAlgebra::getNumber(const Polynomial &polynomial) {
  if (polynomial.empty())
    return 0;
  if (polynomial.size() == 1 && polynomial.begin()->first.empty())
    return polynomial.begin()->second;
  return std::nullopt;
}

Polynomial SizeAlgebra::getUnknown(const Key &key, bool isSize) {
  auto [entry, isNew] = unknowns.try_emplace(key, unknowns.size());
  if (isNew)
    sizes.push_back(isSize);
  return {{{entry->second}, 1}};
}

Polynomial SizeAlgebra::add(Polynomial lhs, const Polynomial &rhs,
                            int64_t factor) {
  Polynomial sum = lhs;
  for (const auto &[term, weight] : rhs) {
    std::optional<int64_t> total =
        llvm::checkedMulAdd(weight, factor, sum[term]);
    if (!total || sum.size() > kMaxTerms || term.size() > kMaxTerms)
      return getUnknown({{}, {std::move(lhs), rhs, ofNumber(factor)}});
    sum[term] = *total;
    if (*total == 0)
      sum.erase(term);
  }
  return sum;
}

Polynomial SizeAlgebra::multiply(const Polynomial &lhs, const Polynomial &rhs) {
  Polynomial product;
  for (const auto &[left, factor] : lhs)
    for (const auto &[right, weight] : rhs) {
      std::vector<unsigned> term;
      std::ranges::merge(left, right, std::back_inserter(term));
      product = add(product, {{term, weight}}, factor);
    }
  return product;
}

bool SizeAlgebra::isNeverNegative(const Polynomial &polynomial) const {
  return llvm::all_of(polynomial, [&](const auto &term) {
    return term.second > 0 &&
           llvm::all_of(term.first, [&](unsigned i) { return sizes[i]; });
  });
}

std::optional<bool> SizeAlgebra::isAtLeast(const Polynomial &lhs,
                                           const Polynomial &rhs) {
  if (isNeverNegative(add(lhs, rhs, -1)))
    return true;
  if (isNeverNegative(add(add(rhs, lhs, -1), ofNumber(-1))))
    return false;
  return std::nullopt;
}

/// Only a division that leaves nothing over, so the rounding does not matter.
std::optional<Polynomial> SizeAlgebra::divide(const Polynomial &lhs,
                                              const Polynomial &rhs) const {
  if (rhs.size() != 1 || !isNeverNegative(lhs) || !isNeverNegative(rhs))
    return std::nullopt;
  const auto &[divisor, factor] = *rhs.begin();
  Polynomial quotient;
  for (const auto &[term, weight] : lhs) {
    if (weight % factor != 0 || !std::ranges::includes(term, divisor))
      return std::nullopt;
    std::vector<unsigned> rest;
    std::ranges::set_difference(term, divisor, std::back_inserter(rest));
    quotient[rest] = weight / factor;
  }
  return quotient;
}

std::optional<Polynomial>
SizeAlgebra::evaluate(AffineExpr expr, ValueRange operands, unsigned dims) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return ofNumber(constant.getValue());
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return of(operands[dim.getPosition()]);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return of(operands[dims + symbol.getPosition()]);
  auto binary = cast<AffineBinaryOpExpr>(expr);
  std::optional<Polynomial> lhs = evaluate(binary.getLHS(), operands, dims);
  std::optional<Polynomial> rhs = evaluate(binary.getRHS(), operands, dims);
  if (!lhs || !rhs || expr.getKind() == AffineExprKind::Mod)
    return std::nullopt;
  if (expr.getKind() == AffineExprKind::Add)
    return add(*lhs, *rhs);
  return expr.getKind() == AffineExprKind::Mul ? multiply(*lhs, *rhs)
                                               : divide(*lhs, *rhs);
}

/// Narrower integers wrap too soon for algebra.
static bool isWide(Value x) {
  return x.getType().isIndex() || x.getType().isInteger(64);
}

std::optional<Polynomial> SizeAlgebra::evaluate(Operation *op) {
  using namespace arith;
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    int64_t i = dim.getConstantIndex().value_or(-1);
    TensorType type = dim.getSource().getType();
    if (!type.hasRank() || i < 0 || i >= type.getRank())
      return std::nullopt;
    return ofDim(dim.getSource(), i);
  }
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return ofIndex(op->getParentOfType<linalg::LinalgOp>(), index.getDim());
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
    return evaluate(apply.getMap().getResult(0), op->getOperands(),
                    apply.getMap().getNumDims());
  if (!isa_and_present<ArithDialect>(op->getDialect()) ||
      op->getNumResults() != 1 || op->getNumOperands() == 0)
    return std::nullopt;

  std::vector<Polynomial> x;
  for (Value operand : op->getOperands())
    x.push_back(of(operand));
  if (isa<SelectOp>(op) && (getNumber(x[0]) || x[1] == x[2]))
    return x[0].empty() ? x[2] : x[1];
  if (isa<ExtUIOp>(op) && op->getOperand(0).getType().isInteger(1))
    return x[0];
  if (isa<IndexCastOp>(op) && isWide(op->getResult(0)) &&
      !op->getOperand(0).getType().isInteger(1))
    return x[0];
  if (x.size() == 2 && isWide(op->getOperand(0))) {
    if (isa<AddIOp, SubIOp>(op))
      return add(x[0], x[1], isa<AddIOp>(op) ? 1 : -1);
    if (isa<MulIOp>(op))
      return multiply(x[0], x[1]);
    if (isa<DivSIOp, DivUIOp, CeilDivSIOp, FloorDivSIOp>(op))
      if (std::optional<Polynomial> quotient = divide(x[0], x[1]))
        return quotient;
    for (int i : {0, 1})
      if (isa<MinSIOp, MaxSIOp>(op) && isAtLeast(x[i], x[1 - i]) == true)
        return x[isa<MaxSIOp>(op) ? i : 1 - i];
    if (auto compare = dyn_cast<CmpIOp>(op)) {
      using enum CmpIPredicate;
      CmpIPredicate predicate = compare.getPredicate();
      std::optional<bool> holds;
      if (predicate == sge || predicate == slt)
        holds = isAtLeast(x[0], x[1]);
      if (predicate == sle || predicate == sgt)
        holds = isAtLeast(x[1], x[0]);
      if ((predicate == eq || predicate == ne) && x[0] == x[1])
        holds = true;
      if (holds)
        return ofNumber(*holds !=
                        llvm::is_contained({slt, sgt, ne}, predicate));
    }
  }
  // The same op on the same numbers is the same unknown.
  return getUnknown({{op->getName().getAsOpaquePointer(),
                      op->getAttrDictionary().getAsOpaquePointer(),
                      op->getOperand(0).getType().getAsOpaquePointer(),
                      op->getResult(0).getType().getAsOpaquePointer()},
                     x});
}

Polynomial SizeAlgebra::of(OpFoldResult number) {
  if (std::optional<int64_t> constant = getConstantIntValue(number)) {
    auto value = dyn_cast<Value>(number);
    return ofNumber(value && value.getType().isInteger(1) ? *constant != 0
                                                          : *constant);
  }
  auto value = cast<Value>(number);
  if (auto found = known.find({value, -1}); found != known.end())
    return found->second;
  llvm::SaveAndRestore deeper(depth, depth + 1);
  std::optional<Polynomial> result;
  if (value.getDefiningOp() && depth < kMaxDepth)
    result = evaluate(value.getDefiningOp());
  return known[{value, -1}] =
             result ? *result : getUnknown({{value.getAsOpaquePointer()}, {}});
}

std::optional<Polynomial> SizeAlgebra::evaluateDim(OpResult tensor,
                                                   int64_t dimension) {
  Operation *op = tensor.getOwner();
  if (auto filler = dyn_cast<DestinationStyleOpInterface>(op))
    return ofDim(filler.getTiedOpOperand(tensor)->get(), dimension);
  if (auto publicOp = dyn_cast<OperatorInterface>(op)) {
    Extent size =
        publicOp.getShapeRules().results[tensor.getResultNumber()][dimension];
    if (!size.source)
      return std::nullopt;
    return size.source.getType().isIndex() ? of(size.source)
                                           : ofDim(size.source, size.number);
  }
  using Result = std::optional<Polynomial>;
  return llvm::TypeSwitch<Operation *, Result>(op)
      .Case([&](tensor::EmptyOp empty) {
        return of(empty.getDynamicSize(dimension));
      })
      .Case([&](tensor::CastOp castOp) -> Result {
        if (!castOp.getSource().getType().hasRank())
          return std::nullopt;
        return ofDim(castOp.getSource(), dimension);
      })
      .Case([&](tensor::ExpandShapeOp expand) {
        return of(expand.getMixedOutputShape()[dimension]);
      })
      .Case([&](tensor::CollapseShapeOp collapse) {
        Polynomial product = ofNumber(1);
        SmallVector<ReassociationIndices, 4> groups =
            collapse.getReassociationIndices();
        for (int64_t i : groups[dimension])
          product = multiply(product, ofDim(collapse.getSrc(), i));
        return product;
      })
      .Case([&](tensor::ExtractSliceOp slice) {
        return of(
            slice.getSizes()[slice.getType().getDynamicDimIndex(dimension)]);
      })
      .Case([&](tensor::ReshapeOp reshape) -> Result {
        auto list = reshape.getShape().getDefiningOp<tensor::FromElementsOp>();
        return list ? Result(of(list.getElements()[dimension])) : std::nullopt;
      })
      .Case([&](tensor::ConcatOp concat) {
        if (static_cast<int64_t>(concat.getDim()) != dimension)
          return ofDim(concat.getInputs().front(), dimension);
        Polynomial sum;
        for (Value part : concat.getInputs())
          sum = add(sum, ofDim(part, dimension));
        return sum;
      })
      .Default(std::nullopt);
}

Polynomial SizeAlgebra::ofDim(Value tensor, int64_t dimension) {
  auto type = cast<ShapedType>(tensor.getType());
  if (!type.isDynamicDim(dimension))
    return ofNumber(type.getDimSize(dimension));
  if (auto found = known.find({tensor, dimension}); found != known.end())
    return found->second;
  llvm::SaveAndRestore deeper(depth, depth + 1);
  std::optional<Polynomial> result;
  if (isa<OpResult>(tensor) && depth < kMaxDepth)
    result = evaluateDim(cast<OpResult>(tensor), dimension);
  return known[{tensor, dimension}] =
             result ? *result
                    : getUnknown({{tensor.getAsOpaquePointer()},
                                  {ofNumber(dimension)}},
                                 /*isSize=*/true);
}

Polynomial SizeAlgebra::ofLoopSize(linalg::LinalgOp op, unsigned loop) {
  SmallVector<std::pair<Value, unsigned>> dims;
  op.mapIterationSpaceDimToAllOperandDims(loop, dims);
  if (dims.empty())
    return getUnknown({{op.getOperation(), nullptr}, {ofNumber(loop)}});
  return ofDim(dims.back().first, dims.back().second);
}

Polynomial SizeAlgebra::ofIndex(linalg::LinalgOp op, unsigned loop) {
  // Upstream folds the index of a loop that runs once.
  if (ofLoopSize(op, loop) == ofNumber(1))
    return {};
  return getUnknown({{op.getOperation()}, {ofNumber(loop), {}}});
}
