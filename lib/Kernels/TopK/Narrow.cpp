//===- Narrow.cpp - Finding the n-th best rank by histograms --------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Kernels/TopK/Narrow.h"

namespace mlir::pluck::kernels {

/// The least shift that leaves fewer than `kNarrowBins` steps from `low` to
/// `high`.
static UInt chooseShift(const UInt &low, const UInt &high) {
  UInt shift = bitLength((high - low) / kNarrowBins);
  return shift + ((high >> shift) - (low >> shift) >= kNarrowBins)
                     .to<UInt>(shift.type());
}

UInt narrow(Kernel &k, const BlockHistogram &histogram, const RankCode &code,
            RankSet ranks, const UInt &low, const UInt &high, const UInt &need,
            const UInt &slack) {
  // A pass works in one half of the ranks: on the keys until one is left, and
  // then on that key's ties.
  Var<UInt> first = low;
  Var<UInt> last = high;
  Var<UInt> missing = need;
  k.repeat([&] {
    UInt key = code.upperHalf(first);
    Pred onTies = key == code.upperHalf(last);
    UInt from = select(onTies, code.lowerHalf(first), key);
    UInt to = select(onTies, min(code.lowerHalf(last), code.getMaxTie()),
                     code.upperHalf(last));
    UInt shift = chooseShift(from, to);
    // The bits above a bin's number are the same in the whole range, and
    // cancel.
    UInt rankShift =
        select(onTies, shift, shift + key.width()).to(first.type());
    UInt firstBin = (first >> rankShift).to(32);
    ranks([&](const UInt &rank) {
      k.when(rank - first <= last - first,
             [&] { histogram.add((rank >> rankShift).to(32) - firstBin); });
    });

    BinChoice choice = histogram.findBin(missing);
    UInt bin = (from >> shift) + choice.bin.to(from.type());
    from = bin << shift;
    to = ((bin + 1) << shift) - 1;
    first = max(first,
                code.join(select(onTies, key, from), select(onTies, from, 0)));
    last =
        min(last, code.join(select(onTies, key, to), select(onTies, to, -1)));
    missing -= choice.above;
    return choice.inside - missing > slack;
  });
  return first;
}

} // namespace mlir::pluck::kernels
