//===- Attention.cpp - Attention with an online softmax -------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each row goes through its entries once, and keeps its largest score, its sum
// of weights and its weighted sum of values. Elementwise ops then give the
// results.
//
//===----------------------------------------------------------------------===//

#include "Conversion/PluckToLinalg/TensorBuilder.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cfloat>

namespace mlir::pluck {

namespace {
class AttentionLowering {
public:
  AttentionLowering(TensorBuilder &b, SparseAttentionOp op)
      : b(b), op(op), element(op.getQ().getType().getElementType()),
        sumType(SparseAttentionOp::getSumType(element)), q(b.dims(op.getQ())),
        k(b.dims(op.getK())), entries(b.dim(op.getColumns(), 2)) {}

  SmallVector<Tensor> lower();

private:
  /// The indices in `offsets` or `columns` of a position in a row's pattern.
  SmallVector<Int> inPattern(ArrayRef<Int> row, const Int &position) {
    return {op.sharesPattern(0) ? b.i64(0) : row[0],
            op.sharesPattern(1) ? b.i64(0) : row[1], position};
  }
  Float read(Value tensor, ArrayRef<Int> at) {
    return Float(b, b.read(tensor, at)).to(sumType);
  }
  template <typename OpTy>
  Float apply(const Float &x) {
    return {b, b.createOrFold<OpTy>(x.get())};
  }

  void forEachEntry(ArrayRef<Int> row,
                    function_ref<void(const Int &, const Int &)> body);
  void checkRow(ArrayRef<Int> row);
  Pred isKept(ArrayRef<Int> row, const Int &column);
  void attend(ArrayRef<Int> row, Var<Tensor> &sums, Var<Tensor> &statistics);

  TensorBuilder &b;
  SparseAttentionOp op;
  Type element, sumType;
  SmallVector<Int> q, k;
  Int entries;
};
} // namespace

/// Calls `body` with the position and the column of each entry.
void AttentionLowering::forEachEntry(
    ArrayRef<Int> row, function_ref<void(const Int &, const Int &)> body) {
  Int begin = b.readIndex(op.getOffsets(), inPattern(row, row[2]));
  Int end = b.readIndex(op.getOffsets(), inPattern(row, row[2] + 1));
  b.loop<Int>(clamp(begin, 0, entries), clamp(end, 0, entries), 1,
              [&](const Int &i) {
                body(i, b.readIndex(op.getColumns(), inPattern(row, i)));
              });
}

void AttentionLowering::checkRow(ArrayRef<Int> row) {
  SmallVector<Int> at = inPattern(row, row[2]);
  Int pattern = at[0] * b.dim(op.getOffsets(), 1) + at[1];
  Int position = pattern * (q[2] + 1) + row[2];
  Int begin = b.readIndex(op.getOffsets(), at);
  Int end = b.readIndex(op.getOffsets(), inPattern(row, row[2] + 1));
  b.reportFault(UInt(begin) > UInt(entries), SparseAttentionOp::BadOffset,
                position, begin);
  b.reportFault((end < begin) | (end > entries), SparseAttentionOp::BadOffset,
                position + 1, end);
  forEachEntry(row, [&](const Int &i, const Int &column) {
    b.reportFault((column < -1) | (column >= k[2]),
                  SparseAttentionOp::BadColumn, pattern * entries + i, column);
  });
}

Pred AttentionLowering::isKept(ArrayRef<Int> row, const Int &column) {
  Var<Pred> kept = UInt(column) < UInt(k[2]);
  if (op.getCausal())
    kept &= column <= row[2] + k[2] - q[2];
  auto applyMask = [&](Value mask, const Int &maskRow) {
    if (!mask)
      return;
    b.when(kept, [&] {
      UInt flag = b.readBits(mask, {maskRow, column});
      auto type = dyn_cast<FloatType>(getElementTypeOrSelf(mask));
      kept = type ? isNonzeroFloat(flag, type) : flag != 0;
    });
  };
  applyMask(op.getKeyPaddingMask(), row[0]);
  applyMask(op.getAttnMask(), row[2]);
  return kept;
}

void AttentionLowering::attend(ArrayRef<Int> row, Var<Tensor> &sums,
                               Var<Tensor> &statistics) {
  Float scale = op.getScale()
                    ? b.real(sumType, op.getScaleAttr().getValueAsDouble())
                    : 1 / apply<math::SqrtOp>(q[3].to<Float>(sumType));
  Int keyHead = row[1] / (q[1] / max(k[1], 1));
  // The peak starts finite, so that the first factor is 0 and not NaN.
  Var<Float> peak = b.real(sumType, sumType.isF64() ? -DBL_MAX : -FLT_MAX);
  Var<Float> total = peak.like(0);
  sums = b.fill(sums, total.get());
  forEachEntry(row, [&](const Int &, const Int &column) {
    b.when(isKept(row, column), [&] {
      Var<Float> dot = peak.like(0);
      b.loop<Int>(0, q[3], 1, [&](const Int &i) {
        Float query = read(op.getQ(), {row[0], row[1], row[2], i});
        dot += query * read(op.getK(), {row[0], keyHead, column, i});
      });
      Float score = dot * scale;
      Float newPeak = select(score > peak, score, peak);
      Float factor = apply<math::ExpOp>(peak - newPeak);
      Float weight = apply<math::ExpOp>(score - newPeak);
      peak = newPeak;
      total = total * factor + weight;
      sums = b.generate(sums, [&](ArrayRef<Int> i, Value sum) {
        Float value = read(op.getV(), {row[0], keyHead, column, i[0]});
        return (Float(b, sum) * factor + weight * value).get();
      });
    });
  });
  b.write(statistics, Int(0), total.get());
  b.write(statistics, Int(1), peak.get());
}

SmallVector<Tensor> AttentionLowering::lower() {
  if (b.reportsFaults())
    b.forEachIndex(ArrayRef(q).drop_back(),
                   [&](ArrayRef<Int> row, const Int &) { checkRow(row); });

  RankedTensorType outType = op.getOut().getType();
  SmallVector<int64_t> shape(outType.getShape());
  shape.back() = 2;
  SmallVector<Tensor> state = b.forEachRow(
      {b.empty(outType.clone(sumType), {q[0], q[1], q[2], b.dim(op.getV(), 3)}),
       b.empty(outType.clone(shape, sumType), q)},
      3, [&](ArrayRef<Int> row, kernels::Registers<Tensor> &outputs) {
        attend(row, outputs[0], outputs[1]);
      });
  auto statistic = [&](ArrayRef<Int> at, int which) {
    return read(state[1].get(), {at[0], at[1], at[2], which});
  };

  // Where no rounding is left to do, the sums become the result in place.
  bool inPlace = element == sumType;
  SmallVector<Tensor> results = {b.generate(
      inPlace ? state[0] : b.emptyResult(0), [&](ArrayRef<Int> at, Value old) {
        Float sum = inPlace ? Float(b, old) : read(state[0].get(), at);
        Float total = statistic(at, 0);
        return select(total == 0, total, sum / total).to(element).get();
      })};
  if (op.getLse())
    results.push_back(
        b.generate(b.emptyResult(1), [&](ArrayRef<Int> at, Value) {
          Float logTotal = apply<math::LogOp>(statistic(at, 0));
          return (statistic(at, 1) + logTotal).get();
        }));
  return results;
}

SmallVector<Tensor> lowerToLinalg(TensorBuilder &b, SparseAttentionOp op) {
  return AttentionLowering(b, op).lower();
}

} // namespace mlir::pluck
