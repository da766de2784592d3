//===- Sample.cpp - Sampling, on tensors ----------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A thread takes a row, and never sorts it. The k-th largest logit and the edge
// of the nucleus each come from a radix selection, whose histogram holds counts
// for the first and weights for the second. Every pass goes through the row in
// chunks: it tests a chunk in a loop without branches, and skips it if no entry
// is in range.
//
//===----------------------------------------------------------------------===//

#include "Builder/Rules/Sampling.h"
#include "Conversion/PluckToLinalg/Lowerings.h"
#include <cmath>
#include <numbers>

namespace mlir::pluck {

using kernels::SampleRule;

namespace {
class RowSampler {
public:
  RowSampler(TensorBuilder &b, SampleOp op, const Int &row,
             const SampleRule &rule, const Float &peak)
      : b(b), op(op), row(row), size(b.dim(op.getLogits(), 1)), rule(rule),
        peak(peak), scale(rule, peak, size) {}

  /// The token, and the least kept logit.
  std::pair<Int, Float> run();

private:
  static constexpr int kChunk = 64, kDigitBits = 10;
  /// Gets an entry's position, its key, and its amount, which is 0 out of
  /// range.
  using Visit = function_ref<void(const Int &, const UInt &, const UInt &)>;

  Float weigh(const Float &x);
  void forEachInRange(const UInt &low, const UInt &high, bool byWeight,
                      Visit visit);
  UInt findCut(const UInt &floor, bool byWeight,
               function_ref<UInt(const UInt &)> needOf);

  TensorBuilder &b;
  SampleOp op;
  Int row, size;
  const SampleRule &rule;
  Float peak;
  kernels::WeightScale scale;
};
} // namespace

/// An unsigned integer in the order of the floats. NaN counts as -inf.
static UInt toKey(const Float &x) {
  Float lowest = x.builder().real(x.type(), -INFINITY);
  UInt bits = bitsOf(select(x > lowest, x + 0, lowest));
  UInt sign = x.builder().bits(APInt::getSignMask(x.width()));
  return select(bits >= sign, ~bits, bits | sign);
}

static Float fromKey(const UInt &key, Type type) {
  UInt sign = key.builder().bits(APInt::getSignMask(key.width()));
  return floatFromBits(select(key >= sign, key ^ sign, ~key), type);
}

/// The weight before it is rounded. Unlike libm's, this exponential vectorizes.
Float RowSampler::weigh(const Float &x) {
  Type f32 = b.getF32Type();
  Float power =
      ((x * b.real(x.type(), 0.5) - scale.halfPeak) * scale.slope).to(f32);
  power = select(power < 0, select(power > -64, power, -64), 0);
  // Adding this leaves the nearest integer in the lowest bits.
  Float large = b.real(f32, 0x1.8p23);
  Float whole = power + large - large;
  Float rest = (power - whole) * b.real(f32, std::numbers::ln2),
        series = rest.like(1);
  for (int term = 7; term > 0; --term)
    series = 1 + rest * b.real(f32, 1.0 / term) * series;
  return floatFromBits(
      bitsOf(series) + (bitsOf(whole + scale.bits + large) << 23), f32);
}

void RowSampler::forEachInRange(const UInt &low, const UInt &high,
                                bool byWeight, Visit visit) {
  b.loop<Int>(0, size, kChunk, [&](const Int &first) {
    Int count = min(size - first, kChunk);
    auto read = [&](const Int &i) {
      return b.readFloat(op.getLogits(), {row, first + i});
    };
    auto isIn = [&](const UInt &key) { return key - low <= high - low; };
    Var<UInt> found = b.u32(0);
    b.loop<Int>(0, count, 1, [&](const Int &i) {
      found |= isIn(toKey(read(i))).to<UInt>(32);
    });
    b.when(found != 0, [&] {
      Var<Tensor> keys = b.scratch(low.type(), b.i64(kChunk));
      Var<Tensor> amounts = b.scratch(b.getF32Type(), b.i64(kChunk));
      b.loop<Int>(0, count, 1, [&](const Int &i) {
        Float x = read(i);
        Float amount = byWeight ? weigh(x) + b.real(b.getF32Type(), 0.5)
                                : b.real(b.getF32Type(), 1);
        b.write(keys, i, toKey(x).get());
        b.write(amounts, i, select(isIn(toKey(x)), amount, 0).get());
      });
      b.loop<Int>(0, count, 1, [&](const Int &i) {
        UInt key = b.readBits(keys.get(), i);
        visit(first + i, key,
              {b, arith::FPToSIOp::create(b, b.getI64Type(),
                                          b.read(amounts.get(), i))});
      });
    });
  });
}

/// The key at which the amounts, summed from the top, reach `needOf` their
/// total.
UInt RowSampler::findCut(const UInt &floor, bool byWeight,
                         function_ref<UInt(const UInt &)> needOf) {
  constexpr int kBins = 1 << kDigitBits;
  Var<UInt> low = floor, high = toKey(peak), need = UInt(b.i64(0));
  b.whileLoop(
      [&] { return low < high; },
      [&] {
        UInt shift = bitLength((high - low) >> kDigitBits);
        Var<Tensor> sums =
            b.fill(b.scratch(b.getI64Type(), b.i64(kBins)), b.i64(0).get());
        Var<UInt> total = need.like(0);
        forEachInRange(
            low, high, byWeight,
            [&](const Int &, const UInt &key, const UInt &amount) {
              Int bin = ((key - low) >> shift & (kBins - 1)).to<Int>(64);
              b.write(sums, bin, (b.readBits(sums.get(), bin) + amount).get());
              total += amount;
            });
        need = select(need == 0, needOf(total), need);
        Var<Int> bin = b.i64(kBins - 1);
        b.whileLoop([&] { return b.readBits(sums.get(), bin) < need; },
                    [&] {
                      need -= b.readBits(sums.get(), bin);
                      bin -= 1;
                    });
        low += bin.to<UInt>(low.type()) << shift;
        high = low + min(high - low, (1 << shift) - 1);
      });
  return low;
}

std::pair<Int, Float> RowSampler::run() {
  Type type = peak.type();
  Float least = rule.getLeastLogit(peak), near = least.to(type);
  Var<UInt> floor =
      max(toKey(near) + (near.to(least.type()) < least)
                            .to<UInt>(type.getIntOrFloatBitWidth()),
          toKey(b.real(type, -INFINITY)) + 1);
  b.when(rule.topK > 0, [&] {
    floor = findCut(floor, /*byWeight=*/false, [&](const UInt &total) {
      return min(rule.topK.to(64), total);
    });
  });
  b.when(rule.topP < 1, [&] {
    floor = findCut(floor, /*byWeight=*/true, [&](const UInt &total) {
      return rule.getNucleusWeight(total);
    });
  });
  UInt top = toKey(peak);
  Var<UInt> total = UInt(b.i64(0)), cutoff = top;
  forEachInRange(floor, top, /*byWeight=*/true,
                 [&](const Int &, const UInt &key, const UInt &weight) {
                   total += weight;
                   cutoff = min(cutoff, select(key >= floor, key, top));
                 });
  Var<Int> missing = Int(rule.getDrawnWeight(total)), token = b.i64(0);
  forEachInRange(floor, top, /*byWeight=*/true,
                 [&](const Int &position, const UInt &, const UInt &weight) {
                   token = select(missing > 0, position, token);
                   missing -= Int(weight);
                 });
  return {token, fromKey(cutoff, type)};
}

template <>
SmallVector<Tensor> lowerToLinalg(TensorBuilder &b, SampleOp op) {
  Int rows = b.dim(op.getLogits(), 0), size = b.dim(op.getLogits(), 1);
  Type element = getElementTypeOrSelf(op.getLogits());
  Float lowest = b.real(getSumType(element), -INFINITY);
  auto readRule = [&](const Int &row, bool reports) {
    return SampleRule(
        op, size, [&](Value operand) { return b.read(operand, row); },
        [&](const Pred &broken, int kind, const Int &value) {
          if (reports)
            b.reportFault(broken, kind, row, value);
        });
  };
  // For each row: its token, the bits of its cutoff, and whether it has a NaN.
  enum : uint8_t { kToken, kCutoff, kHasNaN, kColumns };
  auto sampleRow = [&](ArrayRef<Int> row, kernels::Registers<Tensor> &out) {
    Var<UInt> top = toKey(lowest), hasNaN = b.u32(0);
    b.loop<Int>(0, size, 1, [&](const Int &i) {
      Float x = b.readFloat(op.getLogits(), {row[0], i});
      top = max(top, toKey(x));
      hasNaN |= (!(x >= lowest)).to<UInt>(32);
    });
    Float peak = fromKey(top, lowest.type());
    Var<Int> token = b.i64(-1);
    Var<Float> cutoff = lowest;
    b.when(peak > lowest, [&] {
      SampleRule rule = readRule(row[0], /*reports=*/false);
      std::tie(token, cutoff) = RowSampler(b, op, row[0], rule, peak).run();
    });
    b.writeIndex(out[0], b.i64(kToken), token);
    b.write(out[0], b.i64(kCutoff), bitsOf(cutoff).to(64).get());
    b.write(out[0], b.i64(kHasNaN), hasNaN.to(64).get());
  };
  Value found = b.forEachRow(b.scratch(b.getI64Type(), {rows, b.i64(kColumns)}),
                             1, sampleRow)
                    .front()
                    .get();
  auto get = [&](const Int &row, int column) {
    return b.readIndex(found, {row, b.i64(column)});
  };

  if (b.reportsFaults())
    b.loop<Int>(0, rows, 1, [&](const Int &row) {
      readRule(row, /*reports=*/true);
      b.loop<Int>(0, get(row, kHasNaN) * size, 1, [&](const Int &i) {
        Float x = b.readFloat(op.getLogits(), {row, i});
        b.reportFault(!(x >= lowest), SampleOp::NaNLogit, row * size + i,
                      toFaultValue(x));
      });
      b.reportFault(get(row, kToken) < 0, SampleOp::EmptyRow, row * size,
                    toFaultValue(lowest));
    });
  SmallVector<Tensor> results = {
      b.generate(b.emptyResult(0), [&](ArrayRef<Int> row, Value old) {
        return get(row[0], kToken).to(old.getType()).get();
      })};
  if (op.getCutoffs())
    results.push_back(
        b.generate(b.emptyResult(1), [&](ArrayRef<Int> row, Value) {
          return floatFromBits(get(row[0], kCutoff).to<UInt>(lowest.width()),
                               lowest.type())
              .to(element)
              .get();
        }));
  return results;
}

} // namespace mlir::pluck
