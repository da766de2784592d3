//===- MoE.cpp - Re-routing and dispatch on tensors -----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builder/Rules/ExpertMap.h"
#include "Builder/Rules/SmallFloat.h"
#include "Conversion/PluckToLinalg/Lowerings.h"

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

template <>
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

/// The tokens in fp8, and their scales.
static std::pair<Value, Value> quantizeTokens(TensorBuilder &b,
                                              MoEDispatchOp op) {
  int64_t group = op.getQuantizeAttr().getInt();
  SmallVector<Int> sizes = b.dims(op.getTokens());
  auto read = [&](const Int &token, const Int &i) {
    return b.readFloat(op.getTokens(), {token, i}).to(b.getF32Type());
  };
  Int groups = ceilDiv(sizes[1], group);
  SmallVector<Tensor> both = b.forEachRow(
      {b.scratch(getElementTypeOrSelf(op.getRows()), sizes),
       b.scratch(b.getF32Type(), {sizes[0], groups})},
      1, [&](ArrayRef<Int> token, kernels::Registers<Tensor> &rows) {
        b.loop<Int>(0, groups, 1, [&](const Int &number) {
          Int first = number * group,
              end = first + min(sizes[1] - first, group);
          Var<UInt> largest = b.u32(0);
          b.loop<Int>(first, end, 1, [&](const Int &i) {
            largest = max(largest, getMagnitude(read(token[0], i)));
          });
          Float scale = getGroupScale(largest);
          b.write(rows[1], number, scale.get());
          b.loop<Int>(first, end, 1, [&](const Int &i) {
            b.write(rows[0], i, quantize(read(token[0], i), scale).get());
          });
        });
      });
  return {both[0].get(), both[1].get()};
}

/// A counting sort gives each row's token, and the rows are a gather by that.
template <>
SmallVector<Tensor> lowerToLinalg(TensorBuilder &b, MoEDispatchOp op) {
  int64_t experts = op.getNumExpertsAttr().getInt();
  Value map = op.getExpertMap();
  auto readMap = [&](const Int &i) { return b.readIndex(map, i); };
  // Visits the choices that are not dropped, with their experts.
  auto forEachChoice =
      [&](bool reports, function_ref<void(ArrayRef<Int>, const Int &)> body) {
        b.forEachIndex(b.dims(op.getExperts()),
                       [&](ArrayRef<Int> at, const Int &position) {
                         Int chosen = b.readIndex(op.getExperts(), at);
                         Int expert = findLocalExpert(
                             position, chosen, experts, map ? b.dim(map, 0) : 0,
                             map ? readMap : function_ref<Int(const Int &)>(),
                             [&](const auto &...fault) {
                               if (reports)
                                 b.reportFault(fault...);
                             });
                         b.when(expert < experts, [&] { body(at, expert); });
                       });
      };
  auto fillResult = [&](unsigned number, int64_t value) {
    return b.fill(
        b.emptyResult(number),
        b.constant<Int>(getElementTypeOrSelf(op->getResult(number)), value)
            .get());
  };

  Var<Tensor> counts = fillResult(2, 0);
  forEachChoice(b.reportsFaults(), [&](ArrayRef<Int>, const Int &expert) {
    b.writeIndex(counts, expert, b.readIndex(counts.get(), expert) + 1);
  });
  Var<Tensor> next = b.scratch(b.getI64Type(), b.i64(experts));
  Var<Int> start = b.i64(0);
  b.loop<Int>(0, b.i64(experts), 1, [&](const Int &expert) {
    b.writeIndex(next, expert, start);
    start += roundUp(b.readIndex(counts.get(), expert), op.getAlign());
  });

  Tensor rows = b.emptyResult(0);
  Var<Tensor> tokenOf =
      b.fill(b.scratch(b.getI64Type(), b.dim(rows.get(), 0)), b.i64(-1).get());
  Var<Tensor> slots = fillResult(1, -1);
  forEachChoice(/*reports=*/false, [&](ArrayRef<Int> at, const Int &expert) {
    Int slot = b.readIndex(next.get(), expert);
    b.writeIndex(next, expert, slot + 1);
    b.writeIndex(slots, at, slot);
    b.writeIndex(tokenOf, slot, at[0]);
  });
  auto readToken = [&](ArrayRef<Int> row) {
    return b.readIndex(tokenOf.get(), row);
  };
  Value tokens = op.getTokens(), scales = op.getScales();
  if (op.getQuantize())
    std::tie(tokens, scales) = quantizeTokens(b, op);
  SmallVector<Tensor> results = {b.gatherRows(rows, tokens, readToken), slots,
                                 counts};
  if (scales)
    results.push_back(b.gatherRows(b.emptyResult(3), scales, readToken));
  return results;
}

} // namespace mlir::pluck
