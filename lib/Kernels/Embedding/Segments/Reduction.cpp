//===- Reduction.cpp - What a segmented sum computes ----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The arithmetic that both kernels of a segmented sum share. A lane keeps a
// state in registers for each of its columns: a sum, a maximum, or for `ArgMax`
// top-k's rank of the element and its position. The epilogue, `write`, divides
// a mean by its count. It hands the row to an optimizer, or stores it and runs
// a fused store region on it.
//
// The caller's `Slab` maps lanes to columns. No shared memory.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Embedding/Segments/Reduction.h"

#include "Kernels/Elements/Fused.h"
#include "Kernels/TopK/Ranks.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::pluck::kernels {

/// The state of `ArgMax` is top-k's rank.
static RankCode getRankCode(Host &host, Kernel &k, const Reduction &reduction) {
  return {getElementTypeOrSelf(reduction.source), /*smallest=*/false,
          /*tiesLast=*/false,
          k.arg(reduction.positions)
              .to<UInt>(host.getCountType(reduction.positions))};
}

Type Reduction::getSumType() const {
  return pluck::getSumType(getElementTypeOrSelf(source));
}

Type Reduction::getStateType(Host &host) const {
  return host.getIntegerType(
      kind == ArgMax
          ? RankCode::getRankBits(getElementTypeOrSelf(source),
                                  host.getCountType(positions).getWidth())
          : getSumType().getIntOrFloatBitWidth());
}

UInt Reduction::getIdentity(Host &host, Kernel &k) const {
  return kind == Max ? bitsOf(k.real(getSumType(), -INFINITY))
                     : k.constant<UInt>(getStateType(host), 0);
}

UInt Reduction::combine(const UInt &a, const UInt &b) const {
  if (kind == ArgMax)
    return max(a, b);
  Float x = floatFromBits(a, getSumType());
  Float y = floatFromBits(b, getSumType());
  return bitsOf(kind == Max ? maximum(x, y) : x + y);
}

void Reduction::add(Host &host, Kernel &k, const Slab &slab,
                    ArrayRef<UInt> units, const SegmentEntry &entry,
                    Registers<UInt> &states) const {
  if (kind == ArgMax) {
    RankCode code = getRankCode(host, k, *this);
    for (auto [state, bits] :
         llvm::zip(states,
                   slab.getLanes().split(units, getElementTypeOrSelf(source))))
      state = combine(state, code.getRank(bits, UInt(entry.position)));
    return;
  }
  SmallVector<Float> numbers = slab.getLanes().widen(units);
  if (winners)
    for (auto [number, winner] :
         llvm::zip(numbers,
                   slab.loadBits(k.input(winners), entry.row, k.boolean(true))))
      number = select(Int(winner) == entry.position, number, 0);
  for (auto [state, number] : llvm::zip(states, numbers))
    state = isWeighted ? bitsOf(fma(entry.weight, number,
                                    floatFromBits(state, number.type())))
                       : combine(state, bitsOf(number));
}

void Reduction::write(Host &host, Kernel &k, const Slab &slab, const Int &row,
                      ArrayRef<UInt> states, const Int &count) const {
  if (kind == ArgMax) {
    RankCode code = getRankCode(host, k, *this);
    return slab.storeBits(k.output(result), row,
                          llvm::map_to_vector(states, [&](const UInt &rank) {
                            return code.getPosition(rank);
                          }));
  }
  SmallVector<Float> numbers =
      llvm::map_to_vector(states, [&](const UInt &state) {
        Float number = floatFromBits(state, getSumType());
        if (kind == Mean)
          return number / (divides ? select(k.flag(*divides), max(count, 1), 1)
                                   : max(count, 1))
                              .to<Float>(number.type());
        return kind == Max ? select(count > 0, number, 0) : number;
      });
  if (optimizer)
    return optimizer->apply(k, slab, row, numbers);
  DispatchOp dispatch = fused;
  if (!dispatch || dispatch.writes(0))
    slab.in(result).store(k.output(result), row, numbers);
  if (!dispatch)
    return;
  Type element = getElementTypeOrSelf(result);
  slab.forEachUnit(
      llvm::map_to_vector(
          numbers, [&](const Float &x) { return bitsOf(x.to(element)); }),
      [&](const Int &column, ArrayRef<UInt> elements) {
        FusedRun(k, dispatch.getStore(), result,
                 {UInt(row).to<Int>(64), column},
                 static_cast<int>(elements.size()))
            .store(dispatch, {elements});
      });
}

} // namespace mlir::pluck::kernels
