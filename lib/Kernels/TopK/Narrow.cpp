//===- Narrow.cpp - Finding the n-th best rank by histograms --------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A radix selection by one block. Each pass spreads the range that holds the
// n-th best rank over 1024 bins, counts the ranks in it, and keeps the bin
// where the n-th falls. It narrows the scores first, and looks at positions
// only once a single score is left. It stops when the bin's lower edge lets
// through few enough extra ranks.
//
// The caller deals the ranks out to the threads, and owns the histogram in
// shared memory.
//
//===----------------------------------------------------------------------===//

#include "Kernels/TopK/Narrow.h"

namespace mlir::pluck::kernels {

/// The least shift of a rank that leaves fewer than `kNarrowBins` steps from
/// `first` to `last`. It stays within the keys until one is left, and only then
/// looks at ties.
static UInt chooseShift(const RankCode &code, const UInt &first,
                        const UInt &last) {
  UInt key = code.upperHalf(first);
  Pred onTies = key == code.upperHalf(last);
  UInt from = select(onTies, code.lowerHalf(first), key);
  UInt to = select(onTies, min(code.lowerHalf(last), code.getMaxTie()),
                   code.upperHalf(last));
  UInt shift = bitLength((to - from) / kNarrowBins);
  shift +=
      ((to >> shift) - (from >> shift) >= kNarrowBins).to<UInt>(shift.type());
  return select(onTies, shift, shift + key.width()).to(32);
}

/// `goesOn` gets the chosen bin's edges, and how much it holds beyond the need.
static UInt narrowWhile(
    Kernel &k, const BlockHistogram &histogram, const RankCode &code,
    RankSet ranks, const UInt &low, const UInt &high, const UInt &need,
    function_ref<UInt(const UInt &)> weigh,
    function_ref<Pred(const UInt &, const UInt &, const UInt &)> goesOn) {
  Var<UInt> first = low;
  Var<UInt> span = high - low;
  Var<UInt> shift = chooseShift(code, low, high);
  Var<UInt> missing = need;
  k.repeat([&] {
    UInt wideShift = shift.to(first.type());
    UInt firstBin = first >> wideShift;
    ranks([&](const UInt &rank) {
      k.when(rank - first <= span, [&] {
        UInt bin = (rank >> wideShift).to(32) - firstBin.to(32);
        if (weigh)
          histogram.add(bin, weigh(rank));
        else
          histogram.add(bin);
      });
    });
    SmallVector<UInt> next =
        histogram.findBin(missing, [&](const BinChoice &choice) {
          UInt bin = firstBin + choice.bin.to(first.type());
          UInt from = max(first, bin << wideShift);
          UInt to = min(first + span, ((bin + 1) << wideShift) - 1);
          UInt left = missing - choice.above;
          return SmallVector<UInt>{
              from, to - from, chooseShift(code, from, to),
              select(goesOn(from, to, choice.inside - left), left, 0)};
        });
    first = next[0];
    span = next[1];
    shift = next[2];
    missing = next[3];
    return missing != 0;
  });
  return first;
}

UInt narrow(Kernel &k, const BlockHistogram &histogram, const RankCode &code,
            RankSet ranks, const UInt &low, const UInt &high, const UInt &need,
            const UInt &slack) {
  return narrowWhile(k, histogram, code, ranks, low, high, need, nullptr,
                     [&](const UInt &, const UInt &, const UInt &extra) {
                       return extra > slack;
                     });
}

UInt narrowToKey(Kernel &k, const BlockHistogram &histogram,
                 const RankCode &code, RankSet ranks, const UInt &low,
                 const UInt &high, const UInt &need,
                 function_ref<UInt(const UInt &)> weigh) {
  return code.upperHalf(
      narrowWhile(k, histogram, code, ranks, low, high, need, weigh,
                  [&](const UInt &from, const UInt &to, const UInt &extra) {
                    // A bin with no weight to spare may still have ranks that
                    // weigh nothing.
                    return (code.upperHalf(from) != code.upperHalf(to)) &
                           (k.boolean(static_cast<bool>(weigh)) | (extra > 0));
                  }));
}

} // namespace mlir::pluck::kernels
