//===- MoE.cpp - Re-routing as two scans and a gather ---------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/PluckToLinalg/TensorBuilder.h"

namespace mlir::pluck {

/// The length of the run that starts at `start`, with the faults' results.
static Int getRunLength(const Int &count, const Int &start, const Int &tokens) {
  return clamp(count, 0, tokens - start);
}

/// Where each run starts among the tokens.
static Tensor findStarts(TensorBuilder &b, MoEReRoutingOp op,
                         const Int &tokens) {
  SmallVector<Int> sizes = b.dims(op.getCounts());
  Var<Tensor> starts =
      b.empty(op.getCounts().getType().clone(b.getI64Type()), sizes);
  Var<Int> start = b.i64(0);
  b.forEachIndex(sizes, [&](ArrayRef<Int> run, const Int &position) {
    Int count = b.readIndex(op.getCounts(), run);
    if (b.reportsFaults()) {
      b.reportFault(count < 0, MoEReRoutingOp::NegativeCount, position, count);
      b.reportFault(count > tokens - start, MoEReRoutingOp::TooManyRows,
                    position, count);
    }
    b.writeIndex(starts, run, start);
    start += getRunLength(count, start, tokens);
  });
  return starts;
}

SmallVector<Tensor> lowerToLinalg(TensorBuilder &b, MoEReRoutingOp op) {
  Int tokens = b.dim(op.getTokens(), 0);
  Tensor starts = findStarts(b, op, tokens);
  bool scatters = op.getIdxType() == IdxType::Scatter;
  auto unsetIndex = [&] {
    Type element = op.getIndex().getType().getElementType();
    return b.fill(b.emptyResult(1), b.constant<Int>(element, -1).get());
  };
  Var<Tensor> gather = unsetIndex();
  Var<Tensor> scatter = unsetIndex();
  Var<Tensor> perExpert = b.emptyResult(2);
  Var<Int> next = b.i64(0);
  b.loop<Int>(0, b.dim(op.getCounts(), 1), 1, [&](const Int &expert) {
    Int first = next;
    b.loop<Int>(0, b.dim(op.getCounts(), 0), 1, [&](const Int &rank) {
      Int start = b.readIndex(starts.get(), {rank, expert});
      Int length = getRunLength(b.readIndex(op.getCounts(), {rank, expert}),
                                start, tokens);
      b.loop<Int>(0, length, 1, [&](const Int &i) {
        b.writeIndex(gather, next + i, start + i);
        if (scatters)
          b.writeIndex(scatter, start + i, next + i);
      });
      next += length;
    });
    b.writeIndex(perExpert, expert,
                 op.getCumulative() ? Int(next) : next - first);
  });

  auto route = [&](unsigned result, Value source) {
    return b.gatherRows(b.emptyResult(result), source, [&](ArrayRef<Int> row) {
      return b.readIndex(gather.get(), row);
    });
  };
  SmallVector<Tensor> results = {route(0, op.getTokens()),
                                 scatters ? scatter : gather, perExpert};
  if (op.getScales())
    results.push_back(route(3, op.getScales()));
  return results;
}

} // namespace mlir::pluck
