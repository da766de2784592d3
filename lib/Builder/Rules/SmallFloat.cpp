//===- SmallFloat.cpp - Floats of 8 and 16 bits, by integer ops -----------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builder/Rules/SmallFloat.h"
#include <cmath>

namespace mlir::pluck::kernels {

namespace {
struct Format {
  explicit Format(Type type)
      : semantics(cast<FloatType>(type).getFloatSemantics()),
        width(type.getIntOrFloatBitWidth()), sign(1U << (width - 1)),
        dropped(24 - static_cast<int>(APFloat::semanticsPrecision(semantics))),
        minExponent(APFloat::semanticsMinExponent(semantics)),
        overflow(
            APFloat::getLargest(semantics).bitcastToAPInt().getZExtValue() +
            1) {}

  /// Whether the bits of -0 stand for NaN instead.
  bool hasOneZero() const { return overflow == sign; }

  const llvm::fltSemantics &semantics;
  unsigned width, sign;
  /// The bits of an f32's fraction that it lacks.
  int dropped;
  int minExponent;
  /// The bits after those of the largest number: an infinity, or NaN.
  uint64_t overflow;
};
} // namespace

Float widenSmallFloat(const Float &x) {
  Builder &b = x.builder();
  Type f32 = b.getF32Type();
  UInt bits = bitsOf(x).to(32);
  if (x.type().isBF16())
    return floatFromBits(bits << 16, f32);
  if (isa<Float8E8M0FNUType>(x.type()))
    return floatFromBits(
        select((bits == 0) | (bits == 0xff), bits << 23 | 1 << 22, bits << 23),
        f32);
  Format format(x.type());
  // Read as an f32, the moved bits are too small by the difference of the
  // biases.
  UInt moved = (bits & (format.sign - 1)) << format.dropped;
  UInt magnitude =
      bitsOf(floatFromBits(moved, f32) *
             b.real(f32, std::ldexp(1.0, 126 + format.minExponent)));
  if (format.hasOneZero())
    magnitude = select(bits == format.sign, INT32_MAX, magnitude);
  else
    magnitude = select(moved >= format.overflow << format.dropped,
                       moved | 0x7f800000, magnitude);
  return floatFromBits(magnitude | (bits & format.sign) << (32 - format.width),
                       f32);
}

/// `bits` without its lowest `dropped` bits, rounded to nearest even.
static UInt roundAway(const UInt &bits, int dropped) {
  return (bits + ((1 << (dropped - 1)) - 1) + (bits >> dropped & 1)) >> dropped;
}

/// An f64 as an f32 whose last bit is set if any were lost, so that rounding it
/// further gives what rounding once would.
static Float roundToOdd(const Float &x) {
  Float near = x.to(x.builder().getF32Type());
  Float back = near.to(x.type());
  UInt towardZero = bitsOf(near) - (bitsOf(back) > bitsOf(x)).to<UInt>(32);
  return select((x < back) | (x > back),
                floatFromBits(towardZero | 1, near.type()), near);
}

Float roundToSmallFloat(const Float &x, Type type) {
  if (x.type().isF64())
    return roundToSmallFloat(roundToOdd(x), type);
  Builder &b = x.builder();
  Format format(type);
  UInt magnitude = getMagnitude(x);
  int rebias = 126 + format.minExponent;
  UInt rounded = roundAway(magnitude - (rebias << 23), format.dropped);
  if (!type.isBF16()) {
    // Adding this rounds to a multiple of a subnormal's unit.
    Float large =
        b.real(x.type(), std::ldexp(1.0, format.minExponent + format.dropped));
    UInt subnormal =
        bitsOf(floatFromBits(magnitude, x.type()) + large) - bitsOf(large);
    rounded = select(magnitude < (rebias + 1) << 23, subnormal,
                     min(rounded, format.overflow));
  }
  rounded =
      select(magnitude > 0x7f800000,
             format.hasOneZero() ? format.sign : format.sign - 1, rounded);
  UInt sign = bitsOf(x) >> (32 - format.width) & format.sign;
  if (format.hasOneZero())
    sign = select(rounded == 0, 0, sign);
  return floatFromBits((rounded | sign).to(format.width), type);
}

Float getGroupScale(const UInt &largest) {
  Builder &b = largest.builder();
  Type f32 = b.getF32Type();
  return floatFromBits(max(largest, bitsOf(b.real(f32, 1e-10))), f32) / 448;
}

/// The quotient passes 448 by a rounding error at most, so it needs no clamp.
Float quantize(const Float &x, const Float &scale) {
  return roundToSmallFloat(x / scale, x.builder().getType<Float8E4M3FNType>());
}

} // namespace mlir::pluck::kernels
