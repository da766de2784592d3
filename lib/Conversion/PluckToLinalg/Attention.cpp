//===- Attention.cpp - Sparse attention on tensors ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each row goes through its entries once, and keeps its largest score, its sum
// of weights and its weighted sum of values. Elementwise ops then give the
// results. The gradient goes through each key head's rows in order, so that one
// thread owns all the sums of a key.
//
//===----------------------------------------------------------------------===//

#include "Conversion/PluckToLinalg/TensorBuilder.h"
#include "Dialect/Pluck/IR/AttentionOperands.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cfloat>

namespace mlir::pluck {

namespace {
/// A row is a batch, a head and a query.
class AttentionLowering {
public:
  AttentionLowering(TensorBuilder &b, const AttentionOperands &op)
      : b(b), op(op), element(op.getElementType()),
        sumType(getSumType(element)), q(b.dims(op.q)), k(b.dims(op.k)),
        valueWidth(b.dim(op.v, 3)), entries(b.dim(op.columns, 2)),
        sharing(q[1] / max(k[1], 1)) {
    scale = op.scale ? b.real(sumType, *op.scale)
                     : 1 / b.apply<math::SqrtOp>(q[3].to<Float>(sumType));
    if (b.reportsFaults())
      b.forEachIndex({q[0], q[1], ceilDiv(q[2], op.block)},
                     [&](ArrayRef<Int> row, const Int &) { checkRow(row); });
  }

  SmallVector<Tensor> lower(SparseAttentionOp forward);
  SmallVector<Tensor> lower(SparseAttentionGradOp gradient);

private:
  /// The indices in `offsets` or `columns` of a position in a row's pattern.
  SmallVector<Int> inPattern(ArrayRef<Int> row, const Int &position) {
    return {op.sharesPattern(0) ? b.i64(0) : row[0],
            op.sharesPattern(1) ? b.i64(0) : row[1], position};
  }
  Float read(Value tensor, ArrayRef<Int> row, const Int &last) {
    return b.readFloat(tensor, {row[0], row[1], row[2], last});
  }
  /// The dot product of a row of `lhs` and the numbers that `rhs` gives.
  Float dot(Value lhs, ArrayRef<Int> row, function_ref<Float(const Int &)> rhs);
  void forEachEntry(ArrayRef<Int> row,
                    function_ref<void(const Int &, const Int &)> body);
  void checkRow(ArrayRef<Int> row);
  Pred isKept(ArrayRef<Int> row, const Int &key);
  void forEachKey(ArrayRef<Int> row,
                  function_ref<void(ArrayRef<Int>, const Float &)> body);
  void attend(ArrayRef<Int> row, Var<Tensor> &sums, Var<Tensor> &statistics);
  void addGradients(SparseAttentionGradOp gradient, ArrayRef<Int> row,
                    kernels::Registers<Tensor> &sums);

  TensorBuilder &b;
  AttentionOperands op;
  Type element, sumType;
  SmallVector<Int> q, k;
  Int valueWidth, entries;
  /// The heads that share a key head.
  Int sharing;
  Float scale;
};
} // namespace

Float AttentionLowering::dot(Value lhs, ArrayRef<Int> row,
                             function_ref<Float(const Int &)> rhs) {
  Var<Float> sum = scale.like(0);
  b.loop<Int>(0, b.dim(lhs, 3), 1, [&](const Int &i) {
    Float factor = read(lhs, row, i);
    sum += factor * rhs(i);
  });
  return sum;
}

/// Calls `body` with the position and the column of each entry in a row of the
/// pattern.
void AttentionLowering::forEachEntry(
    ArrayRef<Int> row, function_ref<void(const Int &, const Int &)> body) {
  Int begin = b.readIndex(op.offsets, inPattern(row, row[2]));
  Int end = b.readIndex(op.offsets, inPattern(row, row[2] + 1));
  b.loop<Int>(clamp(begin, 0, entries), clamp(end, 0, entries), 1,
              [&](const Int &i) {
                body(i, b.readIndex(op.columns, inPattern(row, i)));
              });
}

void AttentionLowering::checkRow(ArrayRef<Int> row) {
  SmallVector<Int> at = inPattern(row, row[2]);
  Int pattern = at[0] * b.dim(op.offsets, 1) + at[1];
  Int position = pattern * b.dim(op.offsets, 2) + row[2];
  Int begin = b.readIndex(op.offsets, at);
  Int end = b.readIndex(op.offsets, inPattern(row, row[2] + 1));
  b.reportFault(UInt(begin) > UInt(entries), SparseAttentionOp::BadOffset,
                position, begin);
  b.reportFault((end < begin) | (end > entries), SparseAttentionOp::BadOffset,
                position + 1, end);
  forEachEntry(row, [&](const Int &i, const Int &column) {
    b.reportFault((column < -1) | (column >= ceilDiv(k[2], op.block)),
                  SparseAttentionOp::BadColumn, pattern * entries + i, column);
  });
}

Pred AttentionLowering::isKept(ArrayRef<Int> row, const Int &key) {
  Var<Pred> kept = key < k[2];
  if (op.causal)
    kept &= key <= row[2] + k[2] - q[2];
  auto applyMask = [&](Value mask, const Int &maskRow) {
    if (mask)
      b.when(kept, [&] {
        kept = isNonzero(b.readBits(mask, {maskRow, key}),
                         getElementTypeOrSelf(mask));
      });
  };
  applyMask(op.keyPaddingMask, row[0]);
  applyMask(op.attnMask, row[2]);
  return kept;
}

/// Calls `body` with the indices in `k` and the score of each key that a query
/// keeps.
void AttentionLowering::forEachKey(
    ArrayRef<Int> row, function_ref<void(ArrayRef<Int>, const Float &)> body) {
  forEachEntry(
      {row[0], row[1], row[2] / op.block}, [&](const Int &, const Int &column) {
        b.when(UInt(column) < UInt(ceilDiv(k[2], op.block)), [&] {
          b.loop<Int>(0, b.i64(op.block), 1, [&](const Int &inBlock) {
            Int key[] = {row[0], row[1] / sharing, column * op.block + inBlock};
            b.when(isKept(row, key[2]), [&] {
              body(key, scale * dot(op.q, row, [&](const Int &i) {
                          return read(op.k, key, i);
                        }));
            });
          });
        });
      });
}

void AttentionLowering::attend(ArrayRef<Int> row, Var<Tensor> &sums,
                               Var<Tensor> &statistics) {
  // The peak starts finite, so that the first factor is 0 and not NaN.
  Var<Float> peak = b.real(sumType, sumType.isF64() ? -DBL_MAX : -FLT_MAX);
  Var<Float> total = peak.like(0);
  sums = b.fill(sums, total.get());
  forEachKey(row, [&](ArrayRef<Int> key, const Float &score) {
    Float newPeak = select(score > peak, score, peak);
    Float factor = b.apply<math::ExpOp>(peak - newPeak);
    Float weight = b.apply<math::ExpOp>(score - newPeak);
    peak = newPeak;
    total = total * factor + weight;
    sums = b.generate(sums, [&](ArrayRef<Int> i, Value sum) {
      return (Float(b, sum) * factor + weight * read(op.v, key, i[0])).get();
    });
  });
  b.write(statistics, Int(0), total.get());
  b.write(statistics, Int(1), peak.get());
}

SmallVector<Tensor> AttentionLowering::lower(SparseAttentionOp forward) {
  RankedTensorType outType = forward.getOut().getType();
  SmallVector<int64_t> shape(outType.getShape());
  shape.back() = 2;
  SmallVector<Tensor> state = b.forEachRow(
      {b.empty(outType.clone(sumType), {q[0], q[1], q[2], valueWidth}),
       b.empty(outType.clone(shape, sumType), q)},
      3, [&](ArrayRef<Int> row, kernels::Registers<Tensor> &outputs) {
        attend(row, outputs[0], outputs[1]);
      });

  // Where no rounding is left to do, the sums become the result in place.
  bool inPlace = element == sumType;
  SmallVector<Tensor> results = {b.generate(
      inPlace ? state[0] : b.emptyResult(0), [&](ArrayRef<Int> at, Value old) {
        Float sum = inPlace ? Float(b, old) : read(state[0].get(), at, at[3]);
        Float total = read(state[1].get(), at, 0);
        return select(total == 0, total, sum / total).to(element).get();
      })};
  if (forward.getLse())
    results.push_back(
        b.generate(b.emptyResult(1), [&](ArrayRef<Int> at, Value) {
          Float logTotal = b.apply<math::LogOp>(read(state[1].get(), at, 0));
          return (read(state[1].get(), at, 1) + logTotal).get();
        }));
  return results;
}

/// `sums` are those of a key head for dq, dk and dv, each with its rows laid
/// end to end.
void AttentionLowering::addGradients(SparseAttentionGradOp gradient,
                                     ArrayRef<Int> row,
                                     kernels::Registers<Tensor> &sums) {
  auto addRow = [&](Var<Tensor> &to, const Int &number, const Float &weight,
                    Value from, ArrayRef<Int> fromRow) {
    Int width = b.dim(from, 3);
    b.loop<Int>(0, width, 1, [&](const Int &i) {
      b.accumulate(to, number * width + i, weight * read(from, fromRow, i));
    });
  };
  Value dOut = gradient.getDOut();
  Float lse = b.readFloat(gradient.getLse(), row);
  forEachKey(row, [&](ArrayRef<Int> key, const Float &score) {
    Float weight = b.apply<math::ExpOp>(score - lse);
    Float dScore = weight * scale * dot(dOut, row, [&](const Int &i) {
                     Float value = read(op.v, key, i);
                     return value - read(gradient.getOut(), row, i);
                   });
    addRow(sums[0], row[1] % sharing * q[2] + row[2], dScore, op.k, key);
    addRow(sums[1], key[2], dScore, op.q, row);
    addRow(sums[2], key[2], weight, dOut, row);
  });
}

SmallVector<Tensor> AttentionLowering::lower(SparseAttentionGradOp gradient) {
  auto zeros = [&](const Int &size) {
    return b.fill(b.scratch(sumType, {k[0], k[1], size}), scale.like(0).get());
  };
  SmallVector<Tensor> sums = b.forEachRow(
      {zeros(sharing * q[2] * q[3]), zeros(k[2] * k[3]),
       zeros(k[2] * valueWidth)},
      2, [&](ArrayRef<Int> keyHead, kernels::Registers<Tensor> &outputs) {
        b.forEachIndex({sharing, q[2]}, [&](ArrayRef<Int> at, const Int &) {
          addGradients(gradient,
                       {keyHead[0], keyHead[1] * sharing + at[0], at[1]},
                       outputs);
        });
      });
  SmallVector<Tensor> results;
  for (unsigned number = 0; number < sums.size(); ++number) {
    Tensor result = b.emptyResult(number);
    SmallVector<Int> sizes = b.dims(result.get());
    Int heads = number == 0 ? max(sharing, 1) : b.i64(1);
    results.push_back(b.generate(result, [&](ArrayRef<Int> at, Value) {
      Int position = (at[1] % heads * sizes[2] + at[2]) * sizes[3] + at[3];
      return b.readFloat(sums[number].get(), {at[0], at[1] / heads, position})
          .to(element)
          .get();
    }));
  }
  return results;
}

template <>
SmallVector<Tensor> lowerToLinalg(TensorBuilder &b, SparseAttentionOp op) {
  return AttentionLowering(b, AttentionOperands::of(op)).lower(op);
}

template <>
SmallVector<Tensor> lowerToLinalg(TensorBuilder &b, SparseAttentionGradOp op) {
  return AttentionLowering(b, AttentionOperands::of(op)).lower(op);
}

} // namespace mlir::pluck
