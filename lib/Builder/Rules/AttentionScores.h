//===- AttentionScores.h - The cap and the sink of attention --------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Arithmetic on single numbers, for the kernels and the linalg lowering alike.
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_BUILDER_RULES_ATTENTIONSCORES_H
#define PLUCK_LIB_BUILDER_RULES_ATTENTIONSCORES_H

#include "Builder/Builder.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::pluck::kernels {

/// A scaled score after `softcap`, and its derivative.
struct CappedScore {
  CappedScore(const Float &scaled, std::optional<double> cap)
      : score(scaled), slope(scaled.like(1)) {
    if (!cap)
      return;
    Builder &b = scaled.builder();
    Float share =
        b.apply<math::TanhOp>(scaled * b.real(scaled.type(), 1 / *cap));
    score = share * b.real(scaled.type(), *cap);
    slope = 1 - share * share;
  }

  Float score, slope;
};

/// How far a sink lies above the log-sum-exp of a row's keys. A row without
/// keys has no result for it to change.
inline Float getSinkLead(const Float &lse, const Float &sink) {
  Float none = lse.builder().real(lse.type(), -INFINITY);
  return select(lse == none, none, sink.to(lse.type()) - lse);
}

/// The share of a row's weight that a sink leaves to the keys.
inline Float getKeysShare(const Float &lse, const Float &sink) {
  return 1 / (1 + lse.builder().apply<math::ExpOp>(getSinkLead(lse, sink)));
}

/// What a sink adds to a row's log-sum-exp. A gradient recomputes the
/// probabilities from that sum, and multiplies `lse_grad` by e to this power.
/// It stops where the keys' share is lost in rounding, so that the power is
/// finite.
inline Float getSinkRise(const Float &lse, const Float &sink) {
  Builder &b = lse.builder();
  Float lead = min(getSinkLead(lse, sink), lse.type().isF64() ? 300 : 40);
  return b.apply<math::Log1pOp>(b.apply<math::ExpOp>(lead));
}

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_BUILDER_RULES_ATTENTIONSCORES_H
