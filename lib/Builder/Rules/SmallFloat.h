//===- SmallFloat.h - Floats of 8 and 16 bits, by integer ops -------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_BUILDER_RULES_SMALLFLOAT_H
#define PLUCK_LIB_BUILDER_RULES_SMALLFLOAT_H

#include "Builder/Builder.h"

namespace mlir::pluck::kernels {

/// A float of 8 or 16 bits as an f32.
Float widenSmallFloat(const Float &x);

/// An f32 or f64 as a signed float of 8 or 16 bits, rounded once, to nearest
/// even. What is too large becomes infinite, or NaN in a type without
/// infinities.
Float roundToSmallFloat(const Float &x, Type type);

/// The scale of a quantized group, from the largest `getMagnitude` in it.
Float getGroupScale(const UInt &largest);
/// The bits of an f32 without its sign. As integers they order NaN last.
inline UInt getMagnitude(const Float &x) { return bitsOf(x) & INT32_MAX; }
/// An element of that group as an `f8E4M3FN`.
Float quantize(const Float &x, const Float &scale);

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_BUILDER_RULES_SMALLFLOAT_H
