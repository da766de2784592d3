//===- Block.cpp - What the threads of a block do together ----------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A reduction or a scan runs in each warp first. The warps then publish their
// totals, and after a barrier every warp combines those for itself. The scan
// takes one value for each thread at a time, and carries the total forward.
//
// The sort is a bitonic network. A thread takes a pair for strides of 32 or
// more, and a warp does the shorter strides by shuffles.
//
// Shared memory: 32 totals for each reduction or scan. The sort works in the
// caller's array.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Primitives/Block.h"

namespace mlir::pluck::kernels {

void forEachLoaded(Kernel &k, const UInt &count,
                   function_ref<UInt(const UInt &)> load,
                   function_ref<void(const UInt &, const UInt &)> use) {
  constexpr int kInFlight = 4;
  UInt threads = k.threads().to(count.type());
  Var<UInt> next = k.thread().to(count.type());
  k.whileLoop([&] { return next + (kInFlight - 1) * threads < count; },
              [&] {
                SmallVector<UInt> loaded;
                for (int i = 0; i < kInFlight; ++i)
                  loaded.push_back(load(next + i * threads));
                for (int i = 0; i < kInFlight; ++i)
                  use(next + i * threads, loaded[i]);
                next += kInFlight * threads;
              });
  k.loop<UInt>(next, count, threads, [&](const UInt &i) { use(i, load(i)); });
}

SmallVector<UInt> blockReduce(Kernel &k, ArrayRef<Reduced> values) {
  SmallVector<Buffer> partials;
  SmallVector<UInt> results;
  for (const auto &[value, overWarp] : values) {
    partials.push_back(k.shared(value.type(), kWarpSize));
    results.push_back(overWarp(value));
  }
  k.when(k.lane() == 0, [&] {
    for (auto [partial, result] : llvm::zip(partials, results))
      partial.store(k.warp(), result);
  });
  k.barrier();
  UInt source = min(k.lane(), k.threads() / kWarpSize - 1);
  for (auto [partial, result, each] : llvm::zip(partials, results, values)) {
    // Repeating the last warp's value changes no maximum.
    Pred counts =
        k.boolean(each.overWarp == warpReduceMax) | (k.lane() == source);
    result = each.overWarp(select(counts, partial[source], 0));
  }
  k.barrier();
  return results;
}

SmallVector<UInt> blockReduceMax(Kernel &k, ArrayRef<UInt> values) {
  return blockReduce(k, llvm::map_to_vector(values, [](const UInt &value) {
                       return Reduced{value, warpReduceMax};
                     }));
}

SmallVector<UInt> inFirstWarp(Kernel &k,
                              function_ref<SmallVector<UInt>()> body) {
  SmallVector<Buffer> slots;
  k.barrier();
  k.when(k.warp() == 0, [&] {
    SmallVector<UInt> values = body();
    k.when(k.lane() == 0, [&] {
      for (const UInt &value : values)
        slots.emplace_back(k.shared(value.type(), 1)).store(value);
    });
  });
  k.barrier();
  return llvm::map_to_vector(slots, std::mem_fn(&Buffer::load));
}

UInt blockExclusiveScan(
    Kernel &k, const UInt &count, Type type,
    function_ref<UInt(const UInt &)> valueAt, Combine combine,
    function_ref<void(const UInt &, const UInt &, const UInt &)> emit) {
  Buffer totals = k.shared(type, kWarpSize);
  Var<UInt> carry = k.constant<UInt>(type, 0);
  k.loop<UInt>(0, count, k.threads().to(count.type()), [&](const UInt &first) {
    UInt i = first + k.thread().to(count.type());
    Var<UInt> value = carry.like(0);
    k.when(i < count, [&] { value = valueAt(i); });
    UInt inWarp = warpInclusiveScan(k, value, combine);
    k.when(k.lane() == kWarpSize - 1, [&] { totals.store(k.warp(), inWarp); });
    k.barrier();
    UInt warps = warpInclusiveScan(
        k, (totals + k.lane()).loadIf(k.lane() < k.threads() / kWarpSize),
        combine);
    UInt earlierWarps = select(k.warp() > 0, shuffle(warps, k.warp() - 1), 0);
    UInt earlierLanes = select(k.lane() > 0, shuffle(inWarp, k.lane() - 1), 0);
    k.when(i < count, [&] {
      emit(i, combine(combine(carry, earlierWarps), earlierLanes), value);
    });
    carry = combine(carry, shuffle(warps, kWarpSize - 1));
    k.barrier();
  });
  return carry;
}

/// The network puts the larger value first in every pair, so the slots past
/// `count` act as values below all others, and need not exist. Strides inside a
/// warp run in registers.
void blockBitonicSort(Kernel &k, const Buffer &values, const UInt &count) {
  auto eachWarpful = [&](function_ref<UInt(const UInt &)> transform) {
    k.barrier();
    k.loop<UInt>(k.warp() * kWarpSize, count, k.threads(),
                 [&](const UInt &first) {
                   UInt i = first + k.lane();
                   UInt value = transform((values + i).loadIf(i < count));
                   k.when(i < count, [&] { values.store(i, value); });
                 });
  };
  eachWarpful([&](const UInt &x) { return warpBitonicSort(k, x, kWarpSize); });

  Var<UInt> half = k.u32(kWarpSize);
  k.whileLoop([&] { return half < count; },
              [&] {
                Var<UInt> stride = half;
                k.repeat([&] {
                  // The first step of a merge pairs its halves end to end.
                  UInt partner = select(stride == half, 2 * half - 1, stride);
                  k.barrier();
                  k.strided((count + stride) >> 1, [&](const UInt &pair) {
                    UInt low = pair + (pair & (0 - stride));
                    UInt high = low ^ partner;
                    k.when(high < count, [&] {
                      UInt a = values[low];
                      UInt b = values[high];
                      k.when(a < b, [&] {
                        values.store(low, b);
                        values.store(high, a);
                      });
                    });
                  });
                  stride = stride >> 1;
                  return stride >= kWarpSize;
                });
                eachWarpful([&](const UInt &x) {
                  return warpSortBitonicSequence(k, x);
                });
                half = 2 * half;
              });
  k.barrier();
}

} // namespace mlir::pluck::kernels
