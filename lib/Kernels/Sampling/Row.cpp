//===- Row.cpp - A row of logits in a kernel ------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A warp reads the row a tile at a time, as top-k does. A tile that has a NaN,
// or one of the few logits outside the aligned units, is mended in shared
// memory, so that the passes need no case for either.
//
// Shared memory: the warp's stage, which is the caller's.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Sampling/Row.h"
#include "Kernels/Elements/Fused.h"
#include "Kernels/Primitives/OnlineSoftmax.h"
#include "Kernels/Primitives/Warp.h"
#include <cmath>

namespace mlir::pluck::kernels {

/// An operand's number for a row. Fusion may have left one number for all rows.
static Value readForRow(Kernel &k, Value operand, const Int &row) {
  Host &host = k.getHost();
  if (operand.getType().isIndex())
    return k.arg(Int(host, operand).to(64)).get();
  if (operand.getType().isF32())
    return k.arg(Float(host, operand)).get();
  return fromStored(k.input(operand)[row], getElementTypeOrSelf(operand));
}

SampleRow::SampleRow(SamplePlan &plan, Kernel &k)
    : plan(plan), k(k), segment(plan.problem, k, plan.level),
      code(segment.getRow().getCode()), type(getSumType(plan.problem.element)),
      number(k.block() >> k.arg(bitLength(UInt(plan.level.cluster - 1)))),
      size(segment.getLength()), blocks(k.arg32(plan.level.cluster)),
      rule(
          plan.op, size.to<Int>(64),
          [&](Value operand) { return readForRow(k, operand, number); },
          [&](const Pred &broken, int kind, const Int &value) {
            k.reportFault(broken, kind, number, value);
          }),
      lowestKey(code.getKey(code.getWorstScore()) + 1),
      highestKey(code.getKey(code.reversed().getWorstScore())) {}

UInt SampleRow::getKeyFrom(const Float &x) const {
  UInt near = bitsOf(x.to(type).to(plan.problem.element)),
       key = code.getKey(near);
  return select(toLogit(near).to(x.type()) < x, key + 1, key);
}

UInt SampleRow::getKeyUpTo(const Float &x) const {
  UInt key = getKeyFrom(x);
  return select(getLogit(key).to(x.type()) > x, key - 1, key);
}

/// NaN, if there is one.
UInt SampleRow::findBest(ArrayRef<UInt> data) const {
  if (!plan.tile.isPaired)
    return code.getBest(plan.tile.getElements(data));
  UInt best;
  for (const UInt &unit : data)
    for (const UInt &pair : unpack(unit, 32))
      best = best.isLiteral() ? pair : code.getBetterPair(best, pair);
  return code.getBest(unpack(best, 16));
}

void SampleRow::mend(const UInt &start, const Buffer &staged) const {
  int elements = plan.tile.getElements();
  segment.forEachEdge(k.lane(), [&](const UInt &position) {
    k.when(position - start < elements,
           [&] { staged.store(position - start, segment.load(position)); });
  });
  k.syncWarp();
  k.loop<UInt>(k.lane(), elements, kWarpSize, [&](const UInt &i) {
    Float x = toLogit(staged[i]);
    k.when(!(x >= k.real(type, -INFINITY)), [&] {
      staged.store(i, code.getWorstScore());
      k.reportFault(k.boolean(true), SampleOp::NaNLogit,
                    number * size.to<Int>(64) + (start + i).to<Int>(64),
                    toFaultValue(x));
    });
  });
}

void SampleRow::forEachTile(const UInt &part, const Buffer &staged,
                            TileVisit visit) const {
  const Tile &tile = plan.tile;
  UInt warps = k.threads() / kWarpSize, head = getTileStart(k.u32(1));
  UInt nothing =
      pack(SmallVector<UInt>(tile.unitElements, code.getWorstScore()));
  UInt end = 1 + ceilDiv(size - head, tile.getElements());
  Pred hasTail = (size - head) % tile.unitElements != 0;
  k.loop<UInt>(
      part * warps + k.warp() + (head == 0).to<UInt>(32), end, blocks * warps,
      [&](const UInt &own) {
        Registers<UInt> data(tile.units, nothing);
        k.when(own - 1 < segment.getTileCount(), [&] {
          UInt valid;
          llvm::copy(segment.loadTile(own - 1, valid), data.begin());
          k.when(valid != -1, [&] {
            for (int i = 0; i < tile.units; ++i)
              data[i] =
                  select((valid & tile.getUnitMask(i)) != 0, data[i], nothing);
          });
        });
        auto getData = [&] {
          return SmallVector<UInt>(data.begin(), data.end());
        };
        Var<UInt> best = findBest(getData());
        Pred hasNaN = anyLane(!(toLogit(best) >= k.real(type, -INFINITY)));
        k.when(hasNaN | (own == 0) | (hasTail & (own == end - 1)), [&] {
          tile.stage(k, staged, getData());
          k.syncWarp();
          mend(getTileStart(own), staged);
          k.syncWarp();
          for (int i = 0; i < tile.units; ++i)
            data[i] =
                (staged.asUnits(tile.getUnitBytes()) + k.lane())[i * kWarpSize];
          best = findBest(getData());
        });
        visit(own, getTileStart(own), getData(), best);
      });
}

UInt roundToWeight(const Float &x) {
  return emitInstruction("cvt.rni.u64.f32 $0, $1", x.builder().getI64Type(),
                         bitsOf(x));
}

Float Weights::estimate(const Float &logit) const {
  Float half = fma(logit, row.k.real(row.type, 0.5), 0 - scale.halfPeak);
  Float power =
      fma(half, scale.slope, scale.bits.to(row.type)).to(scale.bits.type());
  return exp2Flushed(min(power, scale.bits));
}

UInt Weights::weigh(const Float &logit) const {
  return roundToWeight(estimate(logit));
}

} // namespace mlir::pluck::kernels
