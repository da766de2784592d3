//===- Gate.cpp - MoE's gate on tensors -----------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Elementwise ops give the scores, and what experts and groups are ranked by.
// Top-k's selection then runs on each token's groups, and on its experts.
//
//===----------------------------------------------------------------------===//

#include "Builder/Rules/GateScore.h"
#include "Conversion/PluckToLinalg/Lowerings.h"
#include "Conversion/PluckToLinalg/Selection.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cfloat>

namespace mlir::pluck {

/// The sum of `termAt` over `[0, count)`, in f32.
static Float sum(TensorBuilder &b, const Int &count,
                 function_ref<Float(const Int &)> termAt) {
  Var<Float> total = b.real(b.getF32Type(), 0);
  b.loop<Int>(0, count, 1, [&](const Int &i) { total += termAt(i); });
  return total;
}

/// A token's indices, and one more.
static SmallVector<Int> join(ArrayRef<Int> token, const Int &last) {
  SmallVector<Int> at(token);
  at.push_back(last);
  return at;
}

/// The scores, lifted.
static Value computeScores(TensorBuilder &b, MoEGateOp op) {
  Type f32 = b.getF32Type();
  SmallVector<Int> sizes = b.dims(op.getLogits());
  auto readLogit = [&](ArrayRef<Int> token, const Int &expert) {
    return b.readFloat(op.getLogits(), join(token, expert)).to(f32);
  };
  auto getRoot = [&](const Float &x) {
    return b.apply<math::ExpOp>(x * b.real(f32, 0.5));
  };
  auto scoreRow = [&](ArrayRef<Int> token, kernels::Registers<Tensor> &row) {
    auto setAll = [&](function_ref<Float(const Float &)> scoreOf) {
      b.loop<Int>(0, sizes.back(), 1, [&](const Int &i) {
        b.write(row[0], i, scoreOf(readLogit(token, i)).get());
      });
    };
    if (op.getScore() == Score::Sigmoid)
      return setAll([&](const Float &x) {
        Float root = getRoot(0 - x);
        return 1 / (kernels::lowerScore(root) * root +
                    b.real(f32, 1 / kernels::kScoreLift));
      });
    if (op.getScore() == Score::SqrtSoftplus)
      return setAll([&](const Float &logit) {
        Float x = logit.to(b.getF64Type());
        Float softplus = max(x, 0) + b.apply<math::Log1pOp>(
                                         b.apply<math::ExpOp>(min(x, 0 - x)));
        return (b.apply<math::SqrtOp>(softplus) *
                b.real(x.type(), kernels::kScoreLift))
            .to(f32);
      });
    Var<Float> peak = b.real(f32, -FLT_MAX);
    b.loop<Int>(0, sizes.back(), 1, [&](const Int &i) {
      Float x = readLogit(token, i);
      peak = select(x > peak, x, peak);
    });
    Float total = sum(b, sizes.back(), [&](const Int &i) {
      return b.apply<math::ExpOp>(readLogit(token, i) - peak);
    });
    Float normalizer =
        select(total == 0, 0, b.real(f32, kernels::kScoreLift) / total);
    setAll([&](const Float &x) {
      Float root = getRoot(x - peak);
      return root * normalizer * root;
    });
  };
  return b
      .forEachRow(b.scratch(f32, sizes), op.getLogits().getType().getRank() - 1,
                  scoreRow)
      .front()
      .get();
}

template <>
SmallVector<Tensor> lowerToLinalg(TensorBuilder &b, MoEGateOp op) {
  SmallVector<Int> tokens = b.dims(op.getLogits());
  Int experts = tokens.pop_back_val();
  Int k = b.size(op.getKAttr());
  Value scores = computeScores(b, op);
  auto readMerit = [&](ArrayRef<Int> token, const Int &expert) {
    if (!op.getBias())
      return b.readFloat(op.getLogits(), join(token, expert));
    Float score = kernels::lowerScore(b.readFloat(scores, join(token, expert)));
    return score + b.readFloat(op.getBias(), expert).to(score.type());
  };
  auto precedes = [](const Float &x, const Float &y, const Int &i,
                     const Int &j) {
    return beats(bitsOf(x), bitsOf(y), x.type(), i < j);
  };

  Int groups = b.i64(static_cast<int64_t>(op.getGroups().value_or(1)));
  Int keptGroups = op.getKeepGroups() ? b.size(op.getKeepGroupsAttr()) : groups;
  Int groupSize = experts / groups;
  Type meritType = op.getBias()
                       ? b.getF32Type()
                       : getSumType(getElementTypeOrSelf(op.getLogits()));
  Tensor groupMerits = b.generate(
      b.scratch(meritType, join(tokens, groups)), [&](ArrayRef<Int> at, Value) {
        Var<Float> best = b.real(meritType, -INFINITY), second = best;
        b.loop<Int>(0, groupSize, 1, [&](const Int &i) {
          Float merit = readMerit(at.drop_back(), at.back() * groupSize + i);
          second = maximum(second, select(merit < best, merit, best));
          best = maximum(best, merit);
        });
        return (op.getBias() ? best + second : Float(best)).get();
      });

  auto chooseRow = [&](ArrayRef<Int> token, kernels::Registers<Tensor> &rows) {
    auto byGroup = [&](const Int &i, const Int &j) {
      Float x = b.readFloat(groupMerits.get(), join(token, i));
      return precedes(x, b.readFloat(groupMerits.get(), join(token, j)), i, j);
    };
    selectFirst(b, rows[1], keptGroups, groups, byGroup);
    Int lastKept = b.readIndex(rows[1].get(), Int(0));
    auto byMerit = [&](const Int &i, const Int &j) {
      Float x = readMerit(token, i);
      Pred isBetter = precedes(x, readMerit(token, j), i, j);
      if (keptGroups.known() == groups.known())
        return isBetter;
      Pred dropsFirst = byGroup(lastKept, i / groupSize);
      Pred dropsSecond = byGroup(lastKept, j / groupSize);
      return select(dropsFirst == dropsSecond, isBetter, dropsSecond);
    };
    selectFirst(b, rows[0], k, experts, byMerit);
    sortEntries(b, rows[0], k, byMerit);
  };
  Tensor chosen =
      b.forEachRow({b.emptyResult(1),
                    b.scratch(b.getI64Type(), join(tokens, keptGroups))},
                   static_cast<int64_t>(tokens.size()), chooseRow)
          .front();

  Tensor weights =
      b.generate(b.emptyResult(0), [&](ArrayRef<Int> at, Value old) {
        auto readScore = [&](const Int &j) {
          return b.readFloat(
              scores, join(at.drop_back(),
                           b.readIndex(chosen.get(), join(at.drop_back(), j))));
        };
        Float weight = readScore(at.back());
        weight = op.getRenormalize()
                     ? kernels::divideScores(weight, sum(b, k, readScore))
                     : kernels::lowerScore(weight);
        if (FloatAttr scale = op.getScaleAttr())
          weight *= b.real(weight.type(), scale.getValueAsDouble());
        return weight.to(old.getType()).get();
      });
  return {weights, chosen};
}

} // namespace mlir::pluck
