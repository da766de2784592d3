//===- Spans.cpp - Bytes that start anywhere ------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A row of an odd width starts anywhere in a sector. Moving it an element at a
// time keeps few bytes in flight, and touches a sector twice wherever two
// accesses meet. So a load copies the aligned units of 16 bytes that cover the
// span to shared memory, with `cp.async`. Only a span at either end of its
// array is read by elements, since its units would leave the array. Each store
// but the first starts at a sector's boundary.
//
// Shared memory: the caller's slots.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Primitives/Spans.h"

namespace mlir::pluck::kernels {

/// The bytes between `at` and the start of its sector.
static UInt getPlaceInSector(const Buffer &at) {
  return at.getAddress().to(32) % kSectorBytes;
}

SpanLoader::SpanLoader(Kernel &k, Value memref) : k(k), array(k.input(memref)) {
  Host &host = k.getHost();
  Int extent = host.elements(memref);
  if (SmallVector<Int> layout = host.getViewLayout(memref); !layout.empty()) {
    extent = layout.front() + 1;
    for (auto [i, stride] : llvm::enumerate(llvm::drop_begin(layout)))
      extent += (host.dim(memref, static_cast<int64_t>(i)) - 1) * stride;
  }
  Int bytes = k.arg(extent * array.getElementBytes());
  low = ((0 - getPlaceInSector(array)) % kSectorBytes).to<Int>(64);
  high = bytes - (getShift(bytes) % 16).to<Int>(64);
}

UInt SpanLoader::getShift(const Int &offset) const {
  return (array.getAddress().to(32) + offset.to<UInt>(32)) % kSectorBytes;
}

Buffer SpanLoader::locate(const Buffer &slot, const Int &offset) const {
  return (slot.asUnits(1) + getShift(offset)).as(array.getElementType());
}

void SpanLoader::start(const Buffer &slot, const Int &offset, const UInt &bytes,
                       const UInt &lane, const UInt &lanes) const {
  UInt shift = getShift(offset);
  k.when(
      (offset >= low) & (offset <= high - bytes.to<Int>(64)),
      [&] {
        Buffer from = array.asUnits(1) + (offset - shift.to<Int>(64));
        k.loop<UInt>(lane * 16, shift + bytes, lanes * 16, [&](const UInt &at) {
          k.copyAsync((slot.asUnits(1) + at).asUnits(16),
                      (from + at).asUnits(16), k.boolean(true));
        });
      },
      [&] {
        Buffer from = (array.asUnits(1) + offset).as(array.getElementType());
        k.loop<UInt>(
            lane, select(offset < 0, 0, bytes / array.getElementBytes()), lanes,
            [&](const UInt &i) { locate(slot, offset).store(i, from[i]); });
      });
}

void warpStoreSpan(Kernel &k, const Buffer &to, const Buffer &from,
                   const UInt &count) {
  constexpr int kUnrolled = 4;
  Var<Int> next(Int(k.lane() - getPlaceInSector(to) / to.getElementBytes()));
  auto move = [&](int steps) {
    for (int i = 0; i < steps; ++i)
      (to + next).store(i * kWarpSize, (from + next)[i * kWarpSize]);
  };
  k.when(UInt(next) < count, [&] { move(1); });
  next += kWarpSize;
  // The bound is the same for all lanes, so that no store is split.
  Int end = Int(count + k.lane());
  k.whileLoop([&] { return next + kUnrolled * kWarpSize <= end; },
              [&] {
                move(kUnrolled);
                next += kUnrolled * kWarpSize;
              });
  k.whileLoop([&] { return next < Int(count); },
              [&] {
                move(1);
                next += kWarpSize;
              });
}

/// Deals a span out to `lanes` lanes: its whole sectors in units of 16 bytes,
/// and the rest in elements. `body` gets the first element's number and the
/// bytes.
static void forEachPart(Kernel &k, const Buffer &to, const UInt &count,
                        const UInt &lane, const UInt &lanes,
                        function_ref<void(const UInt &, int)> body) {
  int element = to.getElementBytes();
  Type type = count.type();
  UInt head = min(
      ((0 - getPlaceInSector(to)) % kSectorBytes / element).to(type), count);
  UInt inside = (count - head) & -(kSectorBytes / element);
  k.loop<UInt>(lane, (count - inside).to(32), lanes, [&](const UInt &i) {
    body(i.to(type) + select(i.to(type) < head, 0, inside), element);
  });
  k.loop<UInt>(head + lane.to(type) * (16 / element), head + inside,
               lanes.to(type) * (16 / element),
               [&](const UInt &i) { body(i, 16); });
}

Buffer locateInSlot(const Buffer &slot, const Buffer &to) {
  return (slot.asUnits(1) + getPlaceInSector(to)).as(to.getElementType());
}

void storeSpanInUnits(Kernel &k, const Buffer &to, const Buffer &from,
                      const UInt &count, const UInt &lane, const UInt &lanes) {
  forEachPart(k, to, count, lane, lanes, [&](const UInt &i, int bytes) {
    (to + i).asUnits(bytes).store((from + i).asUnits(bytes).load());
  });
}

void warpClearSpan(Kernel &k, const Buffer &to, const Int &count) {
  forEachPart(
      k, to, UInt(count), k.lane(), k.u32(kWarpSize),
      [&](const UInt &i, int bytes) { (to + i).asUnits(bytes).store(0); });
}

} // namespace mlir::pluck::kernels
