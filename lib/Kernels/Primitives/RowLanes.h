//===- RowLanes.h - Lanes across a row of floats --------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_PRIMITIVES_ROWLANES_H
#define PLUCK_LIB_KERNELS_PRIMITIVES_ROWLANES_H

#include "Kernels/Primitives/Warp.h"

namespace mlir::pluck::kernels {

/// How a group of lanes holds a row. Its units are dealt out to the lanes in
/// turn.
struct RowLayout {
  Type element;
  /// The elements of one access.
  int unitElements;
  /// The elements in each lane.
  int laneElements;
  /// The lanes of a group: a power of two, as a host value.
  Int lanes;
};

/// Whether all rows of each of `memrefs`, which are along its last dimension,
/// start at multiples of 16 bytes.
Pred hasAlignedRows(Host &host, ArrayRef<Value> memrefs);

/// The elements of `element` in 16 bytes.
int getWideUnitElements(Type element);

/// The elements that a lane takes of a row: as many as give 32 bytes of sums.
int getLaneElements(Type element);

/// A layout for the rows of `memref`, however wide they are: a group takes a
/// *slab* of their columns at a time. It has 4 lanes or more.
RowLayout getSlabLayout(Host &host, Value memref);
/// Calls `body` in two branches: with `layout` if all `memrefs` have aligned
/// rows, and else with one that reads an element at a time. The members of a
/// batch all take the same branch, so that they share its launches.
void chooseUnit(Host &host, const RowLayout &layout, ArrayRef<Value> memrefs,
                function_ref<void(const RowLayout &)> body);

/// This lane's part in its group. A `width` is a row's elements, in 32 bits.
class RowLanes {
public:
  RowLanes(Kernel &k, const RowLayout &layout);

  const UInt &getCount() const { return lanes; }
  /// The elements of the whole group, in 64 bits.
  Int getElements() const { return lanes.to<Int>(64) * layout.laneElements; }
  UInt getLaneInGroup() const { return k.lane() & (lanes - 1); }
  /// One bit for each lane of the group.
  UInt getMembers() const {
    return (k.u32(-1) >> (kWarpSize - lanes)) << (k.lane() - getLaneInGroup());
  }
  /// Zeros, as many as `widen` gives.
  SmallVector<Float> getZeros() const;

  /// This lane's first unit of the row at `row`. `load` and `store` take that.
  Buffer locate(const Buffer &row) const;
  /// Zeros past the row's end, and where it is not `wanted`.
  SmallVector<UInt> load(const Buffer &located, const UInt &width,
                         const Pred &wanted) const;
  /// The numbers of loaded units, in the type that their sums are kept in.
  SmallVector<Float> widen(ArrayRef<UInt> units) const;
  void store(const Buffer &located, const UInt &width,
             ArrayRef<Float> numbers) const;

  /// The same two for elements that are left as bits.
  SmallVector<UInt> split(ArrayRef<UInt> units, Type element) const;
  void storeBits(const Buffer &located, const UInt &width,
                 ArrayRef<UInt> elements) const;

  /// Combines each of `values` over the group. The whole warp calls this.
  SmallVector<Float> reduce(ArrayRef<Float> values,
                            function_ref<Float(const Float &, const Float &)>
                                combine = std::plus<Float>()) const;

  /// The group's sum, where the other groups of the warp may be elsewhere.
  Float sumApart(const Float &value) const;

private:
  friend class Slab;

  void forEachUnit(
      const Buffer &located, const UInt &width,
      function_ref<void(size_t, const Buffer &, const Pred &)> body) const;

  Kernel &k;
  RowLayout layout;
  UInt lanes;
};

/// A group's view of the same columns of any row of `width` elements.
class Slab {
public:
  Slab(const RowLanes &lanes, const Int &width, const Int &number);

  /// Runs `body` for each slab of a row.
  static void forEach(const RowLanes &lanes, const Int &width,
                      function_ref<void(const Slab &)> body);

  /// The same columns of rows that start `elements` apart.
  Slab withPitch(const Int &elements) const {
    Slab slab = *this;
    slab.pitch = elements;
    return slab;
  }
  /// The same columns of `memref`, which may be a strided view of a matrix.
  Slab in(Value memref) const;
  /// Lets `store` write whole sectors of misaligned rows, through the group's
  /// slot in shared memory. See Spans.h.
  void storeThrough(const Buffer &shared) { slot = shared; }

  const RowLanes &getLanes() const { return lanes; }
  const Int &getNumber() const { return number; }
  const UInt &getColumns() const { return columns; }
  /// The elements of the array before the slab's first in `row`.
  Int getStart(const Int &row) const {
    return UInt(row).to<Int>(64) * pitch + first + origin;
  }
  /// The lane's elements from a copy of a row's slab, where a unit is one
  /// element. Past the slab's end they repeat its last.
  SmallVector<UInt> loadCopy(const Buffer &copy) const;
  /// Calls `body` with each unit that this lane has: its first column, and its
  /// part of `elements`.
  void forEachUnit(ArrayRef<UInt> elements,
                   function_ref<void(const Int &, ArrayRef<UInt>)> body) const;
  SmallVector<UInt> loadUnits(const Buffer &array, const Int &row,
                              const Pred &wanted) const {
    return lanes.load(locate(array, row), columns, wanted);
  }
  SmallVector<Float> load(const Buffer &array, const Int &row,
                          const Pred &wanted) const {
    return lanes.widen(loadUnits(array, row, wanted));
  }
  SmallVector<UInt> loadBits(const Buffer &array, const Int &row,
                             const Pred &wanted) const {
    return lanes.split(loadUnits(array, row, wanted), array.getElementType());
  }
  void store(const Buffer &array, const Int &row,
             ArrayRef<Float> numbers) const;
  void storeBits(const Buffer &array, const Int &row,
                 ArrayRef<UInt> elements) const {
    lanes.storeBits(locate(array, row), columns, elements);
  }

private:
  /// `row` is not negative.
  Buffer locate(const Buffer &array, const Int &row) const {
    return (lanes.locate(array + (first + origin)).asUnits(1) +
            UInt(row).to<Int>(64) * (pitch * array.getElementBytes()))
        .as(array.getElementType());
  }

  const RowLanes &lanes;
  Int number, pitch, first, origin;
  UInt columns;
  Buffer slot;
};

/// This lane's part of a dot product.
Float dot(ArrayRef<Float> a, ArrayRef<Float> b);
/// `sums += weight * row`.
void addScaled(Registers<Float> &sums, const Float &weight,
               ArrayRef<Float> row);

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_PRIMITIVES_ROWLANES_H
