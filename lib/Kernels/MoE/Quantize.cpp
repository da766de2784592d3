//===- Quantize.cpp - A dispatch's copies in fp8 --------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A warp takes a piece of a token: a *batch*, which is as many elements as it
// has in flight, or a group if that is longer. The lanes lie side by side in
// each load. Those that share a group find its largest magnitude by shuffles.
// The warp then rounds its elements once, and stores them and their scales in
// each of the token's rows. A group that is longer than a batch is read twice,
// the second time from the cache.
//
// No shared memory.
//
//===----------------------------------------------------------------------===//

#include "Kernels/MoE/Quantize.h"
#include "Builder/Rules/SmallFloat.h"
#include "Kernels/Primitives/RowCopy.h"
#include "Kernels/Primitives/Warp.h"
#include "pluck/Dialect/Pluck/IR/MoEOps.h"

namespace mlir::pluck::kernels {

class QuantizedCopy::Piece {
public:
  Piece(const QuantizedCopy &copy, Kernel &k, const Int &token, int each,
        function_ref<Int(const Int &)> getSlot)
      : copy(copy), k(k), token(token), width(k.arg(copy.width)), each(each),
        perLoad(int64_t{kWarpSize} * each), batch(perLoad * copy.loads),
        getSlot(getSlot) {}

  void emit(const Int &number);

private:
  /// The lane's elements of each load.
  using Batch = SmallVector<SmallVector<Float>>;

  /// Where the lane's elements of a load lie, from the batch's start.
  Int getOffset(int load) const {
    return (k.lane() * each + load * perLoad).to<Int>(64);
  }
  Batch load(const Int &first);
  SmallVector<Float> findScales(const Batch &elements);
  void store(const Int &first, const Batch &elements, ArrayRef<Float> scales);

  const QuantizedCopy &copy;
  Kernel &k;
  Int token, width;
  /// The elements of a load in a lane and in the warp, and those of a batch.
  int each;
  int64_t perLoad, batch;
  function_ref<Int(const Int &)> getSlot;
};

static UInt findLargest(ArrayRef<Float> elements, UInt largest) {
  for (const Float &x : elements)
    largest = max(largest, getMagnitude(x));
  return largest;
}

QuantizedCopy::Piece::Batch QuantizedCopy::Piece::load(const Int &first) {
  Buffer from = k.input(copy.tokens) + (token * width + first);
  int bytes = from.getElementBytes();
  SmallVector<UInt> units;
  for (int i = 0; i < copy.loads; ++i)
    units.push_back((from + getOffset(i))
                        .asUnits(each * bytes)
                        .loadIf(getOffset(i) < width - first));
  return llvm::map_to_vector(
      units, [&](const UInt &unit) -> SmallVector<Float> {
        return llvm::map_to_vector(
            unpack(unit, 8 * bytes), [&](const UInt &bits) {
              return floatFromBits(bits, getElementTypeOrSelf(copy.tokens))
                  .to(k.getF32Type());
            });
      });
}

/// The scale of the lane's elements in each load.
SmallVector<Float> QuantizedCopy::Piece::findScales(const Batch &elements) {
  SmallVector<Float> scales;
  int64_t together = std::max<int64_t>(copy.group / perLoad, 1);
  for (int64_t first = 0; first < copy.loads; first += together) {
    UInt largest = k.u32(0);
    for (const SmallVector<Float> &own :
         ArrayRef(elements).slice(first, together))
      largest = findLargest(own, largest);
    if (copy.group >= perLoad)
      largest = warpReduceMax(largest);
    else
      for (int mask = 1; mask < copy.group / each; mask *= 2)
        largest = max(largest, shuffleXor(largest, mask));
    scales.append(together, getGroupScale(largest));
  }
  return scales;
}

void QuantizedCopy::Piece::store(const Int &first, const Batch &elements,
                                 ArrayRef<Float> scales) {
  SmallVector<UInt> units;
  for (auto [own, scale] : llvm::zip(elements, scales)) {
    SmallVector<UInt> bytes;
    for (const Float &x : own)
      bytes.push_back(bitsOf(quantize(x, scale)));
    units.push_back(pack(bytes));
  }
  // Neighbouring lanes get neighbouring groups' scales, to store them together.
  int64_t step = std::min(copy.group, batch);
  SmallVector<std::pair<UInt, Pred>> ordered;
  for (int64_t done = 0; done < batch; done += kWarpSize * step) {
    UInt offset = k.lane() * step + done, mine = k.u32(0);
    for (auto [i, scale] : llvm::enumerate(scales))
      mine = select(offset / perLoad == i,
                    shuffle(bitsOf(scale), offset % perLoad / each), mine);
    ordered.emplace_back(mine,
                         (offset.to<Int>(64) < min(width - first, batch)) &
                             (UInt(first) % copy.group == 0));
  }
  Int copies = k.arg(copy.copies),
      groups = k.arg(copy.host.dim(copy.scales, 1));
  warpForEachPlace(
      k, copies, [&](const Int &j) { return getSlot(token * copies + j); },
      [&](const Int &slot) {
        Buffer to = k.output(copy.rows) + (slot * width + first);
        for (int i = 0; i < copy.loads; ++i)
          k.when(getOffset(i) < width - first,
                 [&] { (to + getOffset(i)).asUnits(each).store(units[i]); });
        to = k.output(copy.scales) +
             (slot * groups + Int(UInt(first) / copy.group)) + k.lane();
        for (size_t i = 0; i < ordered.size(); ++i)
          k.when(ordered[i].second,
                 [&] { to.store(k.i64(kWarpSize) * i, ordered[i].first); });
      });
}

void QuantizedCopy::Piece::emit(const Int &number) {
  Int first = number * std::max(copy.group, batch);
  if (copy.group <= batch) {
    Batch elements = load(first);
    return store(first, elements, findScales(elements));
  }
  Int end = first + min(width - first, copy.group);
  Var<UInt> largest = k.u32(0);
  k.loop<Int>(first, end, batch, [&](const Int &at) {
    for (const SmallVector<Float> &own : load(at))
      largest = findLargest(own, largest);
  });
  SmallVector<Float> scales(copy.loads, getGroupScale(warpReduceMax(largest)));
  k.loop<Int>(first, end, batch,
              [&](const Int &at) { store(at, load(at), scales); });
}

QuantizedCopy::QuantizedCopy(Host &host, DispatchOp dispatch)
    : host(host), tokens(dispatch.getInputs()[0]),
      rows(dispatch.getOutputs()[0]), scales(dispatch.getOutputs()[3]),
      group(dispatch.getAs<MoEDispatchOp>().getQuantizeAttr().getInt()),
      loads(static_cast<int>(
          llvm::bit_floor<unsigned>(host.getPolicies().moe.copyLoads))),
      unitElements(16 / getStoredBytes(tokens)), width(host.dim(tokens, 1)),
      copies(host.dim(dispatch.getOutputs()[1], 1)) {
  isAligned = (width % unitElements == 0) & host.isAligned(tokens, 16) &
              host.isAligned(rows, unitElements);
  Int batch =
      select(isAligned, host.i64(unitElements), 1) * (kWarpSize * loads);
  pieces = max(ceilDiv(width, max(batch, group)), 1);
}

Int QuantizedCopy::getBlocks() const {
  return ceilDiv(host.dim(tokens, 0) * pieces,
                 host.getPolicies().moe.copyThreads / kWarpSize);
}

void QuantizedCopy::emit(Kernel &k,
                         function_ref<Int(const Int &)> getSlot) const {
  Division place = k.divide(k.globalWarp(), pieces);
  Int token(place.quotient);
  auto emitWith = [&](int each) {
    Piece(*this, k, token, each, getSlot).emit(Int(place.remainder));
  };
  k.when(token < k.arg(host.dim(tokens, 0)), [&] {
    k.when(
        k.flag(isAligned), [&] { emitWith(unitElements); },
        [&] { emitWith(1); });
  });
}

} // namespace mlir::pluck::kernels
