//===- AttentionGradient.cpp - Attention's gradient as loops --------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The gradient goes through each key head's queries in order, so that one
// thread owns all the sums of a key.
//
//===----------------------------------------------------------------------===//

#include "Conversion/PluckToLinalg/AttentionPattern.h"
#include "Conversion/PluckToLinalg/Lowerings.h"

namespace mlir::pluck {

/// `sums` are those of a key head for dq, dk and dv, each with its rows laid
/// end to end. The query is number `number` there.
static void addGradients(AttentionPattern &pattern, SparseAttentionGradOp op,
                         const HeadRow &row, const Int &number,
                         kernels::Registers<Tensor> &sums) {
  TensorBuilder &b = pattern.b;
  auto addRow = [&](Var<Tensor> &to, const Int &toRow, const Float &weight,
                    Value from, const HeadRow &fromRow) {
    Int width = b.dim(from, 3);
    b.loop<Int>(0, width, 1, [&](const Int &i) {
      b.accumulate(to, toRow * width + i,
                   weight * pattern.read(from, fromRow, i));
    });
  };
  Float lse = b.readFloat(op.getLse(), row);
  Float lseGrad =
      op.getLseGrad() ? b.readFloat(op.getLseGrad(), row) : lse.like(0);
  if (op.getSinks()) {
    Float rise = kernels::getSinkRise(lse, b.readFloat(op.getSinks(), row[1]));
    lse += rise;
    lseGrad *= b.apply<math::ExpOp>(rise);
  }
  pattern.forEachKeys(
      row, 1,
      [&](size_t, const Int &i) { return pattern.read(op.getQ(), row, i); },
      [&](ArrayRef<HeadRow> keys, ArrayRef<kernels::CappedScore> scores) {
        SmallVector<Float> dWeights = pattern.dot(
            pattern.valueWidth, 1,
            [&](size_t, const Int &i) {
              return pattern.read(op.getDOut(), row, i);
            },
            keys.size(),
            [&](size_t key, const Int &i) {
              Float value = pattern.read(op.getV(), keys[key], i);
              return value - pattern.read(op.getOut(), row, i);
            });
        for (auto [key, capped, dWeight] : llvm::zip(keys, scores, dWeights)) {
          Float weight = b.apply<math::ExpOp>(capped.score - lse);
          Float dScore =
              weight * pattern.scale * (dWeight + lseGrad) * capped.slope;
          addRow(sums[0], number, dScore, op.getK(), key);
          addRow(sums[1], key[2], dScore, op.getQ(), row);
          addRow(sums[2], key[2], weight, op.getDOut(), row);
        }
      });
}

template <>
SmallVector<Tensor> lowerToLinalg(TensorBuilder &b, SparseAttentionGradOp op) {
  AttentionPattern pattern(b, AttentionOperands::of(op));
  ArrayRef<Int> q = pattern.q, k = pattern.k;
  // The batches and the heads that share a key head.
  Int batches = pattern.op.sharesKeys() ? q[0] : b.i64(1),
      heads = pattern.sharing;
  auto zeros = [&](const Int &size) {
    return b.fill(b.scratch(pattern.sumType, {k[0], k[1], size}),
                  pattern.scale.like(0).get());
  };
  SmallVector<Tensor> sums = b.forEachRow(
      {zeros(batches * heads * q[2] * q[3]), zeros(k[2] * k[3]),
       zeros(k[2] * pattern.valueWidth)},
      2, [&](ArrayRef<Int> keyHead, kernels::Registers<Tensor> &outputs) {
        b.forEachIndex({batches, heads, q[2]}, [&](ArrayRef<Int> at,
                                                   const Int &number) {
          addGradients(pattern, op,
                       {keyHead[0] + at[0], keyHead[1] * heads + at[1], at[2]},
                       number, outputs);
        });
      });

  SmallVector<Tensor> results;
  for (unsigned number = 0; number < sums.size(); ++number) {
    Tensor result = b.emptyResult(number);
    SmallVector<Int> sizes = b.dims(result.get());
    Int ownBatches = number == 0 ? max(batches, 1) : b.i64(1);
    Int ownHeads = number == 0 ? max(heads, 1) : b.i64(1);
    results.push_back(b.generate(result, [&](ArrayRef<Int> at, Value) {
      Int head = at[0] % ownBatches * ownHeads + at[1] % ownHeads;
      Int position = (head * sizes[2] + at[2]) * sizes[3] + at[3];
      return b
          .readFloat(sums[number].get(),
                     {at[0] / ownBatches, at[1] / ownHeads, position})
          .to(pattern.element)
          .get();
    }));
  }
  return results;
}

} // namespace mlir::pluck
