//===- RowLanes.cpp - Lanes across a row of floats ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A group of lanes, a power of two up to a warp, holds one row. The row's units
// go to the lanes in turn, so accesses are coalesced. A unit is 16 bytes if the
// rows are aligned, and else one element. A row that is wider than the group's
// registers is taken one *slab* of columns at a time.
//
// A group reduces by shuffles, in a fixed order. The only shared memory is a
// caller's slot for misaligned stores.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Primitives/RowLanes.h"
#include "Kernels/Primitives/Spans.h"

#include "mlir/IR/TypeUtilities.h"

namespace mlir::pluck::kernels {

int getWideUnitElements(Type element) {
  return 128 / static_cast<int>(element.getIntOrFloatBitWidth());
}

Pred hasAlignedRows(Host &host, ArrayRef<Value> memrefs) {
  Pred aligned = host.boolean(true);
  for (Value memref : memrefs) {
    auto type = cast<MemRefType>(memref.getType());
    aligned &= (host.dim(memref, type.getRank() - 1) &
                (getWideUnitElements(type.getElementType()) - 1)) == 0;
    aligned &= host.isAligned(memref, 16);
    SmallVector<Int> layout = host.getViewLayout(memref);
    for (const Int &step : ArrayRef(layout).drop_back(layout.empty() ? 0 : 1))
      aligned &= (step & (getWideUnitElements(type.getElementType()) - 1)) == 0;
  }
  return aligned;
}

int getLaneElements(Type element) { return element.isF64() ? 4 : 8; }

RowLayout getSlabLayout(Host &host, Value memref) {
  auto type = cast<MemRefType>(memref.getType());
  Type element = type.getElementType();
  int unitElements = getWideUnitElements(element);
  Int needed =
      ceilDiv(host.dim(memref, type.getRank() - 1), getLaneElements(element));
  return {element, unitElements, getLaneElements(element),
          ceilPowerOfTwo(clamp(needed, 4, kWarpSize))};
}

void chooseUnit(Host &host, const RowLayout &layout, ArrayRef<Value> memrefs,
                function_ref<void(const RowLayout &)> body) {
  Pred aligned = hasAlignedRows(host, memrefs);
  // An array of wider elements is read as many at a time.
  for (Value memref : memrefs)
    if (int bytes = layout.unitElements * getStoredBytes(memref); bytes > 16)
      aligned &= host.isAligned(memref, bytes);
  host.when(
      !host.getBatch().any(!aligned), [&] { body(layout); },
      [&] { body({layout.element, 1, layout.laneElements, layout.lanes}); });
}

RowLanes::RowLanes(Kernel &k, const RowLayout &layout)
    : k(k), layout(layout), lanes(k.arg32(layout.lanes)) {}

SmallVector<Float> RowLanes::getZeros() const {
  return SmallVector<Float>(layout.laneElements,
                            k.real(getSumType(layout.element), 0));
}

Buffer RowLanes::locate(const Buffer &row) const {
  return row + getLaneInGroup() * layout.unitElements;
}

/// Calls `body` with each of this lane's units: its number, its place, and
/// whether the row has it.
void RowLanes::forEachUnit(
    const Buffer &located, const UInt &width,
    function_ref<void(size_t, const Buffer &, const Pred &)> body) const {
  Buffer start =
      located.asUnits(layout.unitElements * located.getElementBytes());
  UInt units = width / layout.unitElements;
  for (int i = 0; i < layout.laneElements / layout.unitElements; ++i) {
    UInt first = lanes * i;
    // Spelled so that static sizes leave only a partial group its test.
    body(i, start + first,
         (units >= first + lanes) |
             ((units > first) & (getLaneInGroup() + first < units)));
  }
}

SmallVector<UInt> RowLanes::load(const Buffer &located, const UInt &width,
                                 const Pred &wanted) const {
  Type unit = getUnitType(k.getContext(),
                          layout.unitElements * located.getElementBytes());
  Registers<UInt> data(layout.laneElements / layout.unitElements,
                       k.constant<UInt>(unit, 0));
  k.when(wanted, [&] {
    forEachUnit(located, width,
                [&](size_t i, const Buffer &at, const Pred &exists) {
                  data[i] = at.loadIf(exists);
                });
  });
  return {data.begin(), data.end()};
}

SmallVector<UInt> RowLanes::split(ArrayRef<UInt> units, Type element) const {
  SmallVector<UInt> elements;
  for (const UInt &unit : units)
    llvm::append_range(elements, unpack(unit, element.getIntOrFloatBitWidth()));
  return elements;
}

SmallVector<Float> RowLanes::widen(ArrayRef<UInt> units) const {
  return llvm::map_to_vector(split(units, layout.element),
                             [&](const UInt &bits) {
                               return floatFromBits(bits, layout.element)
                                   .to(getSumType(layout.element));
                             });
}

void RowLanes::storeBits(const Buffer &located, const UInt &width,
                         ArrayRef<UInt> elements) const {
  forEachUnit(located, width,
              [&](size_t i, const Buffer &at, const Pred &exists) {
                k.when(exists, [&] {
                  at.store(pack(elements.slice(i * layout.unitElements,
                                               layout.unitElements)));
                });
              });
}

void RowLanes::store(const Buffer &located, const UInt &width,
                     ArrayRef<Float> numbers) const {
  storeBits(located, width, llvm::map_to_vector(numbers, [&](const Float &x) {
              return bitsOf(x.to(layout.element));
            }));
}

SmallVector<Float> RowLanes::reduce(
    ArrayRef<Float> values,
    function_ref<Float(const Float &, const Float &)> combine) const {
  Registers<Float> results(values.begin(), values.end());
  for (int mask = 1; mask < kWarpSize; mask *= 2)
    k.when(lanes > mask, [&] {
      for (Var<Float> &result : results)
        result = combine(result, shuffleXor(result, mask));
    });
  return {results.begin(), results.end()};
}

Float RowLanes::sumApart(const Float &value) const {
  Var<Float> sum = value;
  forEachPartner(k, lanes, [&](const UInt &mask) {
    sum += shuffleAmong(getMembers(), sum, k.lane() ^ mask);
  });
  return sum;
}

Slab::Slab(const RowLanes &lanes, const Int &width, const Int &number)
    : lanes(lanes), number(number), pitch(width), origin(lanes.k.i64(0)) {
  Int size = lanes.getElements();
  first = select(width <= size, 0, number * size);
  columns =
      select((width % size == 0) & (width > 0), size, min(width - first, size))
          .to<UInt>(32);
}

Slab Slab::in(Value memref) const {
  Host &host = lanes.k.getHost();
  SmallVector<Int> layout = host.getViewLayout(memref);
  if (layout.empty())
    return *this;
  Slab slab = withPitch(lanes.k.arg(host.getRowStride(memref)));
  slab.origin = lanes.k.arg(layout.front());
  return slab;
}

SmallVector<UInt> Slab::loadCopy(const Buffer &copy) const {
  SmallVector<UInt> elements;
  for (int i = 0; i < lanes.layout.laneElements; ++i)
    elements.push_back(pack(copy[min(
        lanes.getCount() * i + lanes.getLaneInGroup(), max(columns, 1) - 1)]));
  return elements;
}

void Slab::store(const Buffer &array, const Int &row,
                 ArrayRef<Float> numbers) const {
  if (!slot)
    return lanes.store(locate(array, row), columns, numbers);
  Kernel &k = lanes.k;
  Buffer to = array + getStart(row);
  Buffer copy = locateInSlot(slot, to);
  // The slot has room for the elements past the slab's end too.
  for (auto [i, number] : llvm::enumerate(numbers))
    lanes.locate(copy).store(lanes.getCount() * i,
                             bitsOf(number.to(lanes.layout.element)));
  UInt members = lanes.getMembers();
  k.syncLanes(members);
  storeSpanInUnits(k, to, copy, columns, lanes.getLaneInGroup(),
                   lanes.getCount());
  k.syncLanes(members);
}

void Slab::forEachUnit(
    ArrayRef<UInt> elements,
    function_ref<void(const Int &, ArrayRef<UInt>)> body) const {
  size_t size = lanes.layout.unitElements;
  for (size_t i = 0; i < elements.size() / size; ++i) {
    UInt column = (lanes.getCount() * i + lanes.getLaneInGroup()) * size;
    lanes.k.when(column < columns, [&] {
      body(first + column.to<Int>(64), elements.slice(i * size, size));
    });
  }
}

void Slab::forEach(const RowLanes &lanes, const Int &width,
                   function_ref<void(const Slab &)> body) {
  width.builder().loop<Int>(
      0, ceilDiv(width, lanes.getElements()), 1,
      [&](const Int &number) { body(Slab(lanes, width, number)); });
}

Float dot(ArrayRef<Float> a, ArrayRef<Float> b) {
  Float sum = a.front() * b.front();
  for (auto [x, y] : llvm::zip_equal(a.drop_front(), b.drop_front()))
    sum = fma(x, y, sum);
  return sum;
}

void addScaled(Registers<Float> &sums, const Float &weight,
               ArrayRef<Float> row) {
  for (auto [sum, element] : llvm::zip_equal(sums, row))
    sum = fma(weight, element, sum);
}

} // namespace mlir::pluck::kernels
