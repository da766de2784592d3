//===- Optimizer.cpp - An update's epilogue -------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The group that ends a row's sum loads the old row and its state, and stores
// the new ones. So the sum never reaches memory.
//
// Row-wise Adagrad adds the squares over the group by shuffles. A row of
// several slabs has them in different blocks. A first sweep then stores each
// slab's share, and the second sums the gradients again and applies them.
//
// The caller's `Slab` maps lanes to columns. No shared memory.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Embedding/Segments/Optimizer.h"
#include "Kernels/Primitives/Warp.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::pluck::kernels {

Optimizer::Optimizer(Host &host, const BagOperands &op)
    : table(op.table), state(op.update.state), roundsSum(op.update.isStep),
      onlyMeasures(host.boolean(false)) {
  Type type = getSumType(getElementTypeOrSelf(table));
  scale = host.getNumber(op.update.scale, type);
  eps = host.getNumber(op.update.eps, type);
}

void Optimizer::sweep(Host &host, const Int &slabCount,
                      function_ref<void()> launch) {
  if (!isRowWise())
    return launch();
  slabs = slabCount;
  shares = host.scratch(scale.type(),
                        select(slabs > 1, host.dim(table, 0) * slabs, 0));
  host.loop<Int>(select(host.getBatch().any(slabs > 1), host.i64(0), 1), 2, 1,
                 [&](const Int &round) {
                   onlyMeasures = round == 0;
                   host.when((slabs > 1) | !onlyMeasures, launch);
                 });
}

/// Only one lane of the row's first slab touches the state.
Float Optimizer::growRowState(Kernel &k, const Slab &slab, const Int &row,
                              ArrayRef<Float> sums) const {
  const RowLanes &lanes = slab.getLanes();
  Type type = scale.type();
  Var<Float> grown = k.real(type, 0);
  slab.forEachUnit(llvm::map_to_vector(sums, bitsOf), [&](const Int &,
                                                          ArrayRef<UInt> unit) {
    for (const UInt &bits : unit)
      grown = fma(floatFromBits(bits, type), floatFromBits(bits, type), grown);
  });
  grown = lanes.sumApart(grown) /
          k.arg(max(k.getHost().dim(table, 1), 1)).to<Float>(type);
  Buffer own = k.output(state) + row;
  Pred isFirst = slab.getNumber() == 0;
  k.when(lanes.getLaneInGroup() == 0, [&] {
    k.when(isFirst, [&] {
      grown += floatFromBits(own.load(), k.getF32Type()).to(type);
    });
    k.when(k.arg(slabs) > 1, [&] {
      Buffer all = k.output(shares) + row * k.arg(slabs);
      k.when(
          k.flag(onlyMeasures),
          [&] { all.store(slab.getNumber(), bitsOf(grown)); },
          [&] {
            grown = k.real(type, 0);
            k.loop<Int>(0, k.arg(slabs), 1, [&](const Int &i) {
              grown += floatFromBits(all[i], type);
            });
          });
    });
    k.when(isFirst & !k.flag(onlyMeasures),
           [&] { own.store(bitsOf(grown.to(k.getF32Type()))); });
  });
  return shuffleAmong(lanes.getMembers(), grown.to(k.getF32Type()),
                      k.lane() - lanes.getLaneInGroup());
}

void Optimizer::apply(Kernel &k, const Slab &slab, const Int &row,
                      SmallVector<Float> sums) const {
  Type type = scale.type();
  if (roundsSum)
    for (Float &sum : sums)
      sum = sum.to(getElementTypeOrSelf(table)).to(type);
  SmallVector<Float> numbers =
      slab.load(k.output(table), row, !k.flag(onlyMeasures));
  SmallVector<Float> grown;
  if (isRowWise()) {
    grown.assign(sums.size(), growRowState(k, slab, row, sums));
  } else if (state) {
    for (auto [sum, bits] :
         llvm::zip(sums, slab.loadBits(k.output(state), row, k.boolean(true))))
      grown.push_back(
          fma(sum, sum, floatFromBits(bits, k.getF32Type()).to(type))
              .to(k.getF32Type()));
    slab.storeBits(k.output(state), row, llvm::map_to_vector(grown, bitsOf));
  }
  for (auto [sum, squares] : llvm::zip(sums, grown))
    sum = (0 - sum) / (takeExactRoot(squares.to(type)) + k.arg(eps));
  for (auto [number, sum] : llvm::zip(numbers, sums))
    number = fma(k.arg(scale), sum, number);
  k.when(!k.flag(onlyMeasures),
         [&] { slab.store(k.output(table), row, numbers); });
}

} // namespace mlir::pluck::kernels
