//===- Sampling.cpp - A row's clauses and weights -------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builder/Rules/Sampling.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include <cfloat>
#include <cmath>
#include <numbers>

namespace mlir::pluck::kernels {

Int toFaultValue(const Float &x) {
  return Int(bitsOf(x.to(x.builder().getF64Type())));
}

/// `x` rounded toward zero. It is from 0 to 2^63.
static UInt toWeight(const Float &x) {
  Builder &b = x.builder();
  return {b, b.createOrFold<arith::FPToUIOp>(b.getI64Type(), x.get())};
}

SampleRule::SampleRule(
    SampleOp::Adaptor op, const Int &size, function_ref<Value(Value)> read,
    function_ref<void(const Pred &, int, const Int &)> report) {
  Builder &b = size.builder();
  Type f32 = b.getF32Type();
  auto readNumber = [&](Value operand, double absent) {
    return operand ? Float(b, read(operand)) : b.real(f32, absent);
  };
  // All are read before the first is checked, so that the loads overlap.
  uniform = readNumber(op.getUniform(), 0);
  temperature = readNumber(op.getTemperature(), 1);
  topP = readNumber(op.getTopP(), 1);
  minP = readNumber(op.getMinP(), 0);
  Int k = op.getTopK() ? Int(b, read(op.getTopK())).to(64) : b.i64(0);
  auto limit = [&](Float &number, double most, int kind) {
    Float limited = select(number > 0, min(number, b.real(f32, most)), 0);
    report(number != limited, kind, toFaultValue(number));
    number = limited;
  };
  limit(uniform, std::nextafter(1.0F, 0.0F), SampleOp::BadUniform);
  limit(temperature, INFINITY, SampleOp::BadTemperature);
  limit(topP, 1, SampleOp::BadTopP);
  limit(minP, 1, SampleOp::BadMinP);

  Pred isGreedy = temperature == 0;
  uniform = select(isGreedy, 0, uniform);
  temperature = select(isGreedy, 1, temperature);
  topP = select(isGreedy, 1, topP);
  minP = select(isGreedy, 1, minP);
  topK = select((k > 0) & (k < size) & !isGreedy, k, 0).to<UInt>(32);
}

Float SampleRule::getLeastLogit(const Float &peak) const {
  Builder &b = peak.builder();
  Type f64 = b.getF64Type();
  Float infinity = b.real(f64, INFINITY);
  Var<Float> least = 0 - infinity;
  b.when(minP > 0, [&] {
    Float top = peak.to(f64), spread = temperature.to(f64);
    Float below = top + spread * b.apply<math::LogOp>(minP).to(f64);
    least =
        select(top == infinity, top, select(spread == infinity, least, below));
  });
  return least;
}

UInt SampleRule::getNucleusWeight(const UInt &total) const {
  Type f64 = total.builder().getF64Type();
  Float exact = topP.to(f64) * total.to<Float>(f64);
  UInt below = toWeight(exact);
  return max(min(below + (below.to<Float>(f64) < exact).to<UInt>(64), total),
             1);
}

UInt SampleRule::getDrawnWeight(const UInt &total) const {
  Type f64 = total.builder().getF64Type();
  return min(toWeight(uniform.to(f64) * total.to<Float>(f64)) + 1, total);
}

WeightScale::WeightScale(const SampleRule &rule, const Float &peak,
                         const Int &size) {
  Builder &b = peak.builder();
  Type type = peak.type();
  halfPeak = peak * b.real(type, 0.5);
  slope = min(b.real(type, 2 * std::numbers::log2e) / rule.temperature.to(type),
              b.real(type, type.isF64() ? DBL_MAX : FLT_MAX));
  slope = select(peak == b.real(type, INFINITY), 1, slope);
  // As many as the row's sum has room for.
  bits = min(62 - bitLength(size.to<UInt>(32)), 48).to<Float>(b.getF32Type());
}

} // namespace mlir::pluck::kernels
