//===- StableSort.h - A stable sort by key --------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_PRIMITIVES_STABLESORT_H
#define PLUCK_LIB_KERNELS_PRIMITIVES_STABLESORT_H

#include "Kernels/Launch/Kernel.h"

namespace mlir::pluck::kernels {

/// Sorts segments of pairs by their keys, on the whole chip. Pairs with equal
/// keys keep their order.
class StableSort {
public:
  /// A key or a value, in 64 bits, from its segment and its place in that.
  using Source = function_ref<Int(Kernel &, const Int &, const Int &)>;

  using Sink = function_ref<void(Kernel &, const Int &, const Int &)>;

  /// Takes the workspace, so this may not be inside a branch. Keys are from 0
  /// to `maxKey`, values from 0 to `maxValue`, and all arguments are host
  /// values. Only a sort that `exportsValues` has `getValues`.
  StableSort(Host &host, const Policy &policy, const Int &segments,
             const Int &length, const Int &maxKey, const Int &maxValue,
             bool exportsValues = false);

  /// Short segments take one launch, and long ones two for each 10 bits of
  /// `maxKey`. Each value is asked for once, and each key several times.
  /// `onSorted` gets each value, and its final place in its segment.
  /// A segment that is not `wanted` keeps what its memory holds.
  void run(Source keyAt, Source valueAt, Sink onSorted = nullptr,
           function_ref<Pred(Kernel &, const Int &)> wanted = nullptr);

  /// The sorted segments lie end to end.
  Int getKey(Kernel &k, const Int &i) const {
    return keys.load(k, k.input(keys.memref), i).to<Int>(64);
  }
  Int getValue(Kernel &k, const Int &i) const {
    return values.load(k, k.input(values.memref), i).to<Int>(64);
  }
  /// A memref that starts with all values.
  Value getValues() const { return values.memref; }

  /// Whether a sorted segment has this key.
  Pred contains(Kernel &k, const Int &segment, const Int &key) const;
  /// How many of a sorted segment's keys are below `key`.
  Int countBelow(Kernel &k, const Int &segment, const Int &key) const;

private:
  class Pass;

  /// Numbers that take 32 bits if they fit, even if that is only known on a
  /// call.
  struct Array {
    Array(Host &host, const Int &largest, const Int &count, bool mayNarrow);
    /// From or to `start`, which is the memref or a part of shared memory.
    UInt load(Kernel &k, const Buffer &start, const Int &i) const;
    void store(Kernel &k, const Buffer &start, const Int &i,
               const UInt &number) const;

    Value memref;
    /// Host values: whether a memref of 64 bits holds numbers of 32, and their
    /// bytes.
    Pred isNarrowed;
    Int bytes;
  };

  Host &host;
  Int segments, length;
  Int passes, digitBits, bins;
  /// A block takes a tile of a segment.
  Int tiles, tileLength;
  /// The pairs of a tile that are moved at a time.
  Int chunk;
  /// Two halves, between which the passes alternate.
  Array keys, values;
  /// For each tile and bin, a count of pairs.
  Value counts;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_PRIMITIVES_STABLESORT_H
