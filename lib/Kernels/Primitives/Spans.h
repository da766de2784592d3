//===- Spans.h - Bytes that start anywhere --------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_PRIMITIVES_SPANS_H
#define PLUCK_LIB_KERNELS_PRIMITIVES_SPANS_H

#include "Kernels/Primitives/Warp.h"

namespace mlir::pluck::kernels {

/// Global memory moves in sectors of this size.
inline constexpr int kSectorBytes = 32;

/// Brings spans of an array into shared memory. A span keeps its place in
/// its sector, so a *slot* for it needs a sector more than its bytes. Offsets
/// and sizes are in bytes.
class SpanLoader {
public:
  SpanLoader(Kernel &k, Value memref);

  /// Starts the copy, as lane number `lane` of `lanes`. It is complete after
  /// `awaitCopies`. A negative offset copies nothing.
  void start(const Buffer &slot, const Int &offset, const UInt &bytes,
             const UInt &lane, const UInt &lanes) const;
  /// The span's first element in its slot.
  Buffer locate(const Buffer &slot, const Int &offset) const;

private:
  UInt getShift(const Int &offset) const;

  Kernel &k;
  Buffer array;
  /// A span between these offsets has all of its units inside the array.
  Int low, high;
};

/// The warp copies `count` elements from shared to global memory.
void warpStoreSpan(Kernel &k, const Buffer &to, const Buffer &from,
                   const UInt &count);
/// Where a span that goes to `to` must start in its slot, for
/// `storeSpanInUnits`.
Buffer locateInSlot(const Buffer &slot, const Buffer &to);
/// Copies such a span, as lane number `lane` of `lanes`.
void storeSpanInUnits(Kernel &k, const Buffer &to, const Buffer &from,
                      const UInt &count, const UInt &lane, const UInt &lanes);

/// The warp fills `count` elements of global memory with zero bits.
void warpClearSpan(Kernel &k, const Buffer &to, const Int &count);

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_PRIMITIVES_SPANS_H
