//===- Arithmetic.cpp - The same results on every target ------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/Elements/ElementBuilder.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;
using namespace mlir::pluck;

/// A divisor for which the CPU would trap is replaced by 1.
static void guardDivision(Operation *op, bool isSigned) {
  kernels::Builder b(op->getLoc(), op);
  UInt dividend(b, op->getOperand(0)), divisor(b, op->getOperand(1));
  Pred traps = divisor == 0;
  if (isSigned)
    traps |= (divisor == -1) &
             (dividend == dividend.like(1) << (dividend.width() - 1));
  op->setOperand(1, select(traps, 1, divisor).get());
}

/// By squaring. A negative power rounds to 0 unless the base is 1 or -1.
static void expandPower(math::IPowIOp op) {
  kernels::Builder b(op.getLoc(), op);
  Int base(b, op.getLhs()), exponent(b, op.getRhs());
  Int power = base.like(1), square = base;
  for (unsigned bit = 0; bit < base.width(); ++bit, square = square * square)
    power = select((exponent >> bit & 1) != 0, power * square, power);
  op.replaceAllUsesWith(
      select((exponent < 0) & (base != 1) & (base != -1), 0, power).get());
  op.erase();
}

/// A small constant power is a product, as in PyTorch. Any other is that of the
/// magnitude, in a type that holds the exponent.
static Value expandPower(math::FPowIOp op) {
  kernels::Builder b(op.getLoc(), op);
  Float x = Float(b, op.getLhs()).to(getSumType(op.getType()));
  Int exponent = Int(b, op.getRhs()).to(64);
  std::optional<int64_t> known = exponent.known();
  if (known && *known >= -2 && *known <= 3) {
    Float power = *known == 0 ? x.like(1) : x;
    for (int64_t i = 1; i < std::abs(*known); ++i)
      power *= x;
    return (*known < 0 ? 1 / power : power).to(op.getType()).get();
  }
  if (!known || *known < -(1 << 24) || *known > 1 << 24)
    x = x.to(b.getF64Type());
  Float magnitude = b.apply<math::PowFOp>(b.apply<math::AbsFOp>(x),
                                          exponent.to<Float>(x.type()));
  return select((exponent & 1) != 0, b.apply<math::CopySignOp>(magnitude, x),
                magnitude)
      .to(op.getType())
      .get();
}

/// Writes out the ops on floats that some target cannot lower. Gives null for
/// any other.
static Value expandFloatOp(ImplicitLocOpBuilder &b, Operation *op) {
  if (auto power = dyn_cast<math::FPowIOp>(op);
      power &&
      isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(power.getType()))
    return expandPower(power);
  if (auto clamp = dyn_cast<math::ClampFOp>(op))
    return arith::MaximumFOp::create(
        b, arith::MinimumFOp::create(b, clamp.getValue(), clamp.getMax()),
        clamp.getMin());
  if (!isa<math::IsInfOp, math::IsNormalOp>(op))
    return nullptr;
  auto type = cast<FloatType>(op->getOperand(0).getType());
  Value magnitude = math::AbsFOp::create(b, op->getOperand(0));
  auto compare = [&](arith::CmpFPredicate predicate,
                     const APFloat &bound) -> Value {
    return arith::CmpFOp::create(
        b, predicate, magnitude,
        arith::ConstantFloatOp::create(b, type, bound));
  };
  APFloat infinity = APFloat::getInf(type.getFloatSemantics());
  if (isa<math::IsInfOp>(op))
    return compare(arith::CmpFPredicate::OEQ, infinity);
  Value isFinite = compare(arith::CmpFPredicate::OLT, infinity);
  return arith::AndIOp::create(
      b, isFinite,
      compare(arith::CmpFPredicate::OGE,
              APFloat::getSmallestNormalized(type.getFloatSemantics())));
}

void pluck::settleArithmetic(Operation *holder) {
  holder->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != holder && isOpTriviallyDead(op))
      return op->erase();
    ImplicitLocOpBuilder b(op->getLoc(), op);
    if (Value expanded = expandFloatOp(b, op)) {
      op->getResult(0).replaceAllUsesWith(expanded);
      op->erase();
    }
  });
  SmallVector<Operation *> ops;
  holder->walk([&](Operation *op) {
    if (isa_and_present<arith::ArithDialect, math::MathDialect>(
            op->getDialect()) &&
        llvm::none_of(op->getResultTypes(), llvm::IsaPred<ShapedType>))
      ops.push_back(op);
  });
  for (Operation *op : ops) {
    // Fast math would let fusion change a result.
    if (auto flagged = dyn_cast<arith::ArithFastMathInterface>(op);
        flagged && flagged.getFastMathFlagsAttr())
      op->setAttr(flagged.getFastMathAttrName(),
                  arith::FastMathFlagsAttr::get(op->getContext(),
                                                arith::FastMathFlags::none));
    if (isa<arith::DivSIOp, arith::RemSIOp, arith::CeilDivSIOp,
            arith::FloorDivSIOp>(op))
      guardDivision(op, /*isSigned=*/true);
    if (isa<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp>(op))
      guardDivision(op, /*isSigned=*/false);
    if (auto power = dyn_cast<math::IPowIOp>(op))
      expandPower(power);
    else
      widenHalves(op);
  }
}
