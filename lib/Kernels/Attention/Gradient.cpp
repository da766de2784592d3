//===- Gradient.cpp - What the gradient's sweeps need ---------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The statistics take 8 lanes for each query. No shared memory.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Attention/Gradient.h"

#include "Builder/Rules/AttentionScores.h"
#include "Kernels/Primitives/RowLanes.h"
#include "Kernels/Primitives/Warp.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::pluck::kernels {

static constexpr int kThreads = 256;
static constexpr int kQueryLanes = 8;

Value emitStatistics(Host &host, const AttentionOperands &op, Value out,
                     Value dOut, Value lse, Value lseGrad) {
  Type element = getElementTypeOrSelf(out);
  Type type = getSumType(element);
  Int queries = host.elements(lse);
  Value statistics = host.scratch(type, max(2 * queries, 1));
  host.launch(
      "attention_grad_statistics",
      {ceilDiv(queries, kThreads / kQueryLanes), kThreads}, [&](Kernel &k) {
        Int query(UInt(k.globalThread()) / kQueryLanes);
        Pred exists = query < k.arg(queries);
        UInt width = k.arg32(host.dim(out, 3));
        Var<Float> sum = k.real(type, 0);
        auto addUnits = [&](int unitElements) {
          RowLanes lanes(
              k, {element, unitElements, unitElements, host.i64(kQueryLanes)});
          k.loop<UInt>(0, width, kQueryLanes * unitElements,
                       [&](const UInt &first) {
                         auto load = [&](Value array) {
                           return lanes.widen(lanes.load(
                               lanes.locate(k.input(array) +
                                            query * width.to<Int>(64) + first),
                               width - first, exists));
                         };
                         SmallVector<Float> outs = load(out);
                         sum += dot(outs, load(dOut));
                       });
        };
        k.when(
            k.flag(hasAlignedRows(host, {out, dOut})),
            [&] { addUnits(getWideUnitElements(element)); },
            [&] { addUnits(1); });
        Float delta = warpReduce(sum, 1, kQueryLanes, std::plus<Float>());
        k.when(exists & (k.lane() % kQueryLanes == 0), [&] {
          Float logSum = floatFromBits(k.input(lse)[query], type);
          Float ofLogSum = k.real(type, 0);
          if (lseGrad)
            ofLogSum =
                floatFromBits((k.input(lseGrad) + query)
                                  .loadIf(logSum != k.real(type, -INFINITY)),
                              type);
          if (std::optional<Float> sink = loadSink(k, op, query)) {
            Float rise = getSinkRise(logSum, *sink);
            logSum += rise;
            ofLogSum *= k.apply<math::ExpOp>(rise);
          }
          delta -= ofLogSum;
          Buffer numbers = k.output(statistics);
          numbers.asUnits(2 * numbers.getElementBytes())
              .store(query, pack({bitsOf(logSum), bitsOf(delta)}));
        });
      });
  return statistics;
}

} // namespace mlir::pluck::kernels
