//===- Arithmetic.cpp - The same results on every target ------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Upstream leaves some results undefined. LLVM calls them poison, and deletes
// the checks that depend on them, such as that of an index. So each such op
// gets operands for which it is defined, and a select gives the other results.
//
//===----------------------------------------------------------------------===//

#include "Builder/Rules/SmallFloat.h"
#include "Transforms/Elements/ElementBuilder.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Iterators.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::pluck;

/// A divisor for which the CPU would trap is replaced by 1.
static Value guardDivision(kernels::Builder &b, Operation *op, bool isSigned) {
  UInt dividend(b, op->getOperand(0)), divisor(b, op->getOperand(1));
  // A signed i1 cannot hold 1.
  if (dividend.width() == 1)
    return isa<arith::RemSIOp, arith::RemUIOp>(op) ? dividend.like(0).get()
                                                   : dividend.get();
  Pred traps = divisor == 0;
  if (isSigned)
    traps |= (divisor == -1) &
             (dividend == dividend.like(1) << (dividend.width() - 1));
  op->setOperand(1, select(traps, 1, divisor).get());
  return nullptr;
}

/// A shift by the width or more moves all bits out.
static Value guardShift(kernels::Builder &b, Operation *op) {
  UInt x(b, op->getOperand(0)), amount(b, op->getOperand(1));
  UInt limited = min(amount, x.width() - 1);
  if (isa<arith::ShRSIOp>(op))
    return (Int(x) >> Int(limited)).get();
  UInt shifted = isa<arith::ShLIOp>(op) ? x << limited : x >> limited;
  return select(amount == limited, shifted, 0).get();
}

/// Out of range this gives the nearest integer of the type, and for NaN 0.
static Value saturate(kernels::Builder &b, Operation *op, bool isSigned) {
  Float x(b, op->getOperand(0));
  x = x.to(getSumType(x.type()));
  unsigned width = op->getResult(0).getType().getIntOrFloatBitWidth();
  double end = std::ldexp(1.0, static_cast<int>(width - isSigned));
  Pred isAbove = x >= b.real(x.type(), end);
  Float cut = select(x < b.real(x.type(), isSigned ? -end : 0),
                     b.real(x.type(), isSigned ? -end : 0),
                     select(x < b.real(x.type(), end), x, 0));
  Type wide = b.getIntegerType(width <= 32 ? 32 : 64);
  UInt whole(b, isSigned ? b.createOrFold<arith::FPToSIOp>(wide, cut.get())
                         : b.createOrFold<arith::FPToUIOp>(wide, cut.get()));
  return select(isAbove, b.bits(APInt::getLowBitsSet(width, width - isSigned)),
                whole.to(width))
      .get();
}

/// Rounds to nearest even, and then steps to the neighbour that the mode wants.
static Value roundInMode(kernels::Builder &b, arith::TruncFOp op,
                         arith::RoundingMode mode) {
  using enum arith::RoundingMode;
  Float x(b, op.getIn());
  UInt nearest = bitsOf(x.to(op.getType()));
  auto magnitudeOf = [&](const UInt &bits) {
    return b.apply<math::AbsFOp>(
        floatFromBits(bits, op.getType()).to(x.type()));
  };
  Float exact = b.apply<math::AbsFOp>(x), rounded = magnitudeOf(nearest);
  Pred wantsLarger = mode == upward     ? x > 0
                     : mode == downward ? x < 0
                                        : b.boolean(false);
  Pred wantsSmaller = !wantsLarger;
  if (mode == to_nearest_away) {
    wantsLarger = exact - rounded == magnitudeOf(nearest + 1) - exact;
    wantsSmaller = b.boolean(false);
  }
  return floatFromBits(select(wantsLarger & (rounded < exact), nearest + 1,
                              select(wantsSmaller & (rounded > exact),
                                     nearest - 1, nearest)),
                       op.getType())
      .get();
}

/// By squaring. A negative power rounds to 0 unless the base is 1 or -1.
static Value expandPower(kernels::Builder &b, math::IPowIOp op) {
  Int base(b, op.getLhs()), exponent(b, op.getRhs());
  Int power = base.like(1), square = base;
  for (unsigned bit = 0; bit < base.width(); ++bit, square = square * square)
    power = select((exponent >> bit & 1) != 0, power * square, power);
  return select((exponent < 0) & (base != 1) & (base != -1), 0, power).get();
}

/// A small constant power is a product, as in PyTorch. Any other is that of the
/// magnitude, in a type that holds the exponent.
static Value expandPower(kernels::Builder &b, math::FPowIOp op) {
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

/// Upstream folds the angle of two zeros to NaN. It is that of a 1 with the
/// sign of the second.
static Value guardAngle(kernels::Builder &b, math::Atan2Op op) {
  Type type = getSumType(op.getType());
  Float y = Float(b, op.getLhs()).to(type), x = Float(b, op.getRhs()).to(type);
  x = select((x == 0) & (y == 0), b.apply<math::CopySignOp>(x.like(1), x), x);
  return b.apply<math::Atan2Op>(y, x).to(op.getType()).get();
}

/// Changes only the sign's bit. A NaN might lose that on its way to f32.
static Value setSign(kernels::Builder &b, Operation *op) {
  UInt bits = bitsOf(Float(b, op->getOperand(0))), sign = bits.like(0x8000);
  bits = isa<arith::NegFOp>(op) ? bits ^ sign : bits & ~sign;
  if (auto copy = dyn_cast<math::CopySignOp>(op))
    bits |= bitsOf(Float(b, copy.getRhs())) & sign;
  return floatFromBits(bits, op->getResult(0).getType()).get();
}

static Value classify(kernels::Builder &b, Operation *op) {
  auto type = cast<FloatType>(op->getOperand(0).getType());
  Float x = Float(b, op->getOperand(0)).to(getSumType(type));
  Float magnitude = b.apply<math::AbsFOp>(x);
  Float infinity = b.real(x.type(), INFINITY);
  if (isa<math::IsInfOp>(op))
    return (magnitude == infinity).get();
  double least = APFloat::getSmallestNormalized(type.getFloatSemantics())
                     .convertToDouble();
  return ((magnitude < infinity) & (magnitude >= b.real(x.type(), least)))
      .get();
}

/// What takes the place of `op`, or null if it stays.
static Value expand(kernels::Builder &b, Operation *op, bool isOnHost) {
  using namespace arith;
  Type type = op->getResult(0).getType();
  return TypeSwitch<Operation *, Value>(op)
      // The host refuses the call instead.
      .Case<DivSIOp, RemSIOp, CeilDivSIOp, FloorDivSIOp>([&](Operation *) {
        return isOnHost ? nullptr : guardDivision(b, op, /*isSigned=*/true);
      })
      .Case<DivUIOp, RemUIOp, CeilDivUIOp>([&](Operation *) {
        return isOnHost ? nullptr : guardDivision(b, op, /*isSigned=*/false);
      })
      .Case<ShLIOp, ShRSIOp, ShRUIOp>(
          [&](Operation *) { return guardShift(b, op); })
      .Case<FPToSIOp, FPToUIOp>(
          [&](Operation *) { return saturate(b, op, isa<FPToSIOp>(op)); })
      // Upstream folds a cast and its inverse, even if the first cuts off bits.
      .Case<IndexCastOp, IndexCastUIOp>([&](Operation *) -> Value {
        if (type.isIndex() || type.isInteger(64))
          return nullptr;
        return Int(b, op->getOperand(0)).to(64).to(type).get();
      })
      .Case<SIToFPOp, UIToFPOp>([&](Operation *) -> Value {
        // LLVM's NVPTX target loses the sign on the way from i1 to bf16.
        if (Pred bit(b, op->getOperand(0));
            isa<SIToFPOp>(op) && bit.width() == 1)
          return select(bit, b.real(type, -1), 0).get();
        if (!type.isF64())
          return nullptr;
        // Upstream would fold a later truncation into this, and so skip one
        // rounding. The sum hides it, and LLVM removes the sum.
        return (Float(b, b.clone(*op)->getResult(0)) + 0).get();
      })
      .Case([&](TruncFOp cut) -> Value {
        std::optional<RoundingMode> mode = cut.getRoundingmode();
        return mode ? roundInMode(b, cut, *mode) : nullptr;
      })
      .Case<math::IPowIOp, math::FPowIOp>(
          [&](auto power) { return expandPower(b, power); })
      .Case<math::IsInfOp, math::IsNormalOp>(
          [&](Operation *) { return classify(b, op); })
      .Case([&](math::ClampFOp clamp) -> Value {
        return MaximumFOp::create(
            b, MinimumFOp::create(b, clamp.getValue(), clamp.getMax()),
            clamp.getMin());
      })
      .Case<NegFOp, math::AbsFOp, math::CopySignOp>([&](Operation *) {
        return type.getIntOrFloatBitWidth() == 16 ? setSign(b, op) : nullptr;
      })
      .Case([&](math::Atan2Op angle) { return guardAngle(b, angle); })
      // A GPU's own instruction for it is approximate.
      .Case([&](math::RsqrtOp root) {
        Float x = Float(b, root.getOperand()).to(getSumType(type));
        return (1 / b.apply<math::SqrtOp>(x)).to(type).get();
      })
      .Default(Value());
}

void pluck::dropPermissions(Operation *holder) {
  MLIRContext *context = holder->getContext();
  holder->walk([&](Operation *op) {
    if (auto flagged = dyn_cast<arith::ArithFastMathInterface>(op);
        flagged && flagged.getFastMathFlagsAttr())
      op->setAttr(
          flagged.getFastMathAttrName(),
          arith::FastMathFlagsAttr::get(context, arith::FastMathFlags::none));
    if (auto flagged = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op))
      op->setAttr(flagged.getIntegerOverflowAttrName(),
                  arith::IntegerOverflowFlagsAttr::get(
                      context, arith::IntegerOverflowFlags::none));
    TypeSwitch<Operation *>(op)
        .Case<arith::DivSIOp, arith::DivUIOp, arith::ShRSIOp, arith::ShRUIOp>(
            [](auto exact) { exact.setIsExact(false); })
        .Case([](arith::TruncFOp cut) {
          if (cut.getRoundingmode() == arith::RoundingMode::to_nearest_even)
            cut.setRoundingmode(std::nullopt);
        });
  });
}

/// What takes the place of an op with two results. Empty if it stays.
static SmallVector<Value> expandPair(kernels::Builder &b, Operation *op) {
  if (auto both = dyn_cast<math::SincosOp>(op))
    return {math::SinOp::create(b, both.getOperand()),
            math::CosOp::create(b, both.getOperand())};
  // Upstream can neither fold nor lower the others on `index`.
  if (!op->getResult(0).getType().isIndex())
    return {};
  auto widen = [&](Value x) { return Int(b, x).to(64).get(); };
  SmallVector<Value> operands = llvm::map_to_vector(op->getOperands(), widen);
  Operation *wide = b.clone(*op);
  wide->setOperands(operands);
  return llvm::map_to_vector(wide->getResults(), [&](Value result) {
    Type type = result.getType();
    if (type.isIndex())
      result.setType(b.getI64Type());
    return Int(b, result).to(type).get();
  });
}

/// No target converts to or from fp8 by itself, so that goes through f32.
static void expandByteFloatCast(Operation *op) {
  using namespace arith;
  if (!isa<ExtFOp, TruncFOp, FPToSIOp, FPToUIOp, SIToFPOp, UIToFPOp>(op))
    return;
  auto isByteFloat = [](Type type) {
    return isa<FloatType>(type) && type.getIntOrFloatBitWidth() == 8;
  };
  Value input = op->getOperand(0), result = op->getResult(0);
  bool widens = isByteFloat(input.getType());
  Type type = result.getType();
  auto cut = dyn_cast<TruncFOp>(op);
  if (!widens && (!isByteFloat(type) || isa<Float8E8M0FNUType>(type) ||
                  (cut && cut.getRoundingmode())))
    return;
  {
    kernels::ReplacementBuilder b(op, /*reportFaults=*/false);
    Float x = isa<SIToFPOp>(op)   ? Int(b, input).to<Float>(b.getF32Type())
              : isa<UIToFPOp>(op) ? UInt(b, input).to<Float>(b.getF32Type())
              : widens ? widenSmallFloat(Float(b, input))
                       : Float(b, input).to(getSumType(input.getType()));
    if (isa<FPToSIOp, FPToUIOp>(op))
      return op->setOperand(0, x.get());
    result.replaceAllUsesWith(
        (widens ? x.to(type) : roundToSmallFloat(x, type)).get());
  }
  op->erase();
}

void pluck::settleOp(Operation *op, bool isOnHost) {
  if (!isDeviceArithmetic(op))
    return;
  {
    kernels::ReplacementBuilder b(op, /*reportFaults=*/false);
    SmallVector<Value> results;
    if (op->getNumResults() == 2)
      results = expandPair(b, op);
    else if (Value result = expand(b, op, isOnHost))
      results = {result};
    if (results.empty())
      return;
    op->replaceAllUsesWith(results);
  }
  op->erase();
}

void pluck::settleArithmetic(Operation *holder) {
  holder->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != holder && isOpTriviallyDead(op))
      op->erase();
  });
  holder->walk(expandByteFloatCast);
  holder->walk([](Operation *op) { settleOp(op, /*isOnHost=*/false); });
  holder->walk([](Operation *op) {
    if (isDeviceArithmetic(op))
      widenHalves(op);
  });
}
