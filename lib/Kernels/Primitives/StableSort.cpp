//===- StableSort.cpp - A stable sort by key ------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A radix sort from the lowest digit, over only the bits that the keys have. In
// each pass, one launch counts each tile's digits. In the next, each block sums
// those counts for itself, and moves its pairs. It sorts a chunk of them in
// shared memory first, so that it writes runs. Tiles grow with the square root
// of the length, which keeps the sums a small share.
//
// A segment of one tile needs no counts from other blocks, so its block runs
// all passes in one launch.
//
// DigitRanks.cpp has a block's thread mapping. Shared memory: that of the
// ranks, the next place of each digit, and a chunk's keys and values.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Primitives/StableSort.h"

#include "Kernels/Primitives/Block.h"
#include "Kernels/Primitives/DigitRanks.h"

namespace mlir::pluck::kernels {

static constexpr int kCountsInFlight = 8;
static constexpr int kLongestChunk = 4096;

StableSort::Array::Array(Host &host, const Int &largest, const Int &count,
                         bool mayNarrow) {
  IntegerType type = host.getCountType(largest);
  memref = host.scratch(type, count);
  isNarrowed =
      host.boolean(mayNarrow && type.getWidth() == 64) & (largest <= INT32_MAX);
  bytes = select(isNarrowed, host.i64(4), type.getWidth() / 8);
}

UInt StableSort::Array::load(Kernel &k, const Buffer &start,
                             const Int &i) const {
  Type type = getElementTypeOrSelf(memref);
  Var<UInt> number = k.constant<UInt>(type, 0);
  k.when(
      k.flag(isNarrowed),
      [&] { number = start.as(k.getI32Type())[i].to(type); },
      [&] { number = start.as(type)[i]; });
  return number;
}

void StableSort::Array::store(Kernel &k, const Buffer &start, const Int &i,
                              const UInt &number) const {
  k.when(
      k.flag(isNarrowed),
      [&] { start.as(k.getI32Type()).store(i, number.to(32)); },
      [&] { start.as(number.type()).store(i, number); });
}

static Int countPasses(const Int &maxKey) {
  return ceilDiv(max(Int(bitLength(UInt(maxKey))), 1),
                 BlockDigitRanks::kMaxBits);
}

StableSort::StableSort(Host &host, const Policy &policy, const Int &segments,
                       const Int &length, const Int &maxKey,
                       const Int &maxValue, bool exportsValues)
    : host(host), segments(segments), length(length),
      passes(countPasses(maxKey)),
      keys(host, maxKey, max(segments * length * min(passes, 2), 1),
           /*mayNarrow=*/true),
      values(host, maxValue, max(segments * length * min(passes, 2), 1),
             !exportsValues) {
  digitBits = ceilDiv(max(Int(bitLength(UInt(maxKey))), 1), passes);
  bins = select(passes == 1, maxKey + 1, 1 << digitBits);

  Int wanted =
      min(min(3 * roughSqrt(length / bins), length / 1024),
          ceilDiv(policy.sortBlocks * policy.multiprocessors,
                  max(segments, 1) * host.getBatch().countPeers(length)));
  // A tile's pairs are numbered in 32 bits.
  tiles = select(length <= policy.sortOneBlockLength, 1,
                 max(wanted, (length >> 30) + 1));
  tileLength = ceilDiv(length, tiles);

  chunk = roundUp(
      ceilDiv(tileLength, max(ceilDiv(tileLength, kLongestChunk), 1)), 4);
  counts = host.scratch(host.getI32Type(),
                        select(tiles > 1, max(segments * tiles * bins, 1), 0));
}

/// One block's work in one pass.
class StableSort::Pass {
public:
  Pass(const StableSort &sort, Kernel &k, const Int &number, Source keyAt)
      : sort(sort), k(k), number(number), source(keyAt),
        tiles(k.arg(sort.tiles)), bins(k.arg32(sort.bins)),
        placeType(sort.host.getCountType(sort.length)) {
    Division block = k.divide(k.block(), sort.tiles);
    segment = Int(block.quotient);
    tile = Int(block.remainder);
    first = tile * k.arg(sort.tileLength);
    items = clamp(k.arg(sort.length) - first, 0, k.arg(sort.tileLength))
                .to<UInt>(32);
  }

  void writeCounts();
  void movePairs(Source valueAt, Sink onSorted);

private:
  /// Where the segment starts in the half that pass `writer` fills. The last
  /// pass fills the first half.
  Int getSegmentStart(const Int &writer) const {
    return (((k.arg(sort.passes) - 1 - writer) & 1) * k.arg(sort.segments) +
            segment) *
           k.arg(sort.length);
  }
  UInt read(const Array &array, Source initial, const UInt &item) const;
  UInt getKey(const UInt &item) const { return read(sort.keys, source, item); }
  UInt getDigit(const UInt &key) const {
    Int bits = k.arg(sort.digitBits);
    return (key >> (number * bits).to<UInt>(key.type())).to(32) &
           ((1 << bits) - 1).to<UInt>(32);
  }
  /// Counts the digits of the items from `done` on.
  void count(BlockDigitRanks &ranks, const UInt &done) const {
    ranks.count([&](const UInt &i) { return getKey(done + i); },
                [&](const UInt &key) { return getDigit(key); });
  }
  void findPlaces(const Buffer &places) const;

  const StableSort &sort;
  Kernel &k;
  Int number;
  Source source;
  Int tiles, segment, tile, first;
  UInt bins, items;
  Type placeType;
};

UInt StableSort::Pass::read(const Array &array, Source initial,
                            const UInt &item) const {
  Int at = first + item.to<Int>(64);
  Var<UInt> result = k.constant<UInt>(getElementTypeOrSelf(array.memref), 0);
  k.when(
      number == 0,
      [&] { result = initial(k, segment, at).to<UInt>(result.type()); },
      [&] {
        result = array.load(k, k.output(array.memref),
                            getSegmentStart(number - 1) + at);
      });
  return result;
}

void StableSort::Pass::writeCounts() {
  BlockDigitRanks ranks(k, items, bins, /*areFew=*/false);
  count(ranks, k.u32(0));
  Buffer counts = k.output(sort.counts) + Int(k.block()) * k.arg(sort.bins);
  k.strided(k.arg32(sort.bins),
            [&](const UInt &bin) { counts.store(bin, ranks.getCount(bin)); });
}

/// Finds the place of the tile's first pair with each digit.
void StableSort::Pass::findPlaces(const Buffer &places) const {
  auto sumTiles = [&](const UInt &bin) {
    Var<UInt> size = k.constant<UInt>(placeType, 0), skipped = size;
    UInt count = tiles.to<UInt>(32);
    Buffer counts =
        k.input(sort.counts) + segment * tiles * k.arg(sort.bins) + bin;
    k.loop<UInt>(0, count, kCountsInFlight, [&](const UInt &next) {
      SmallVector<UInt> loaded;
      for (int i = 0; i < kCountsInFlight; ++i)
        loaded.push_back(counts[min(next + i, count - 1) * bins].to(placeType));
      for (int i = 0; i < kCountsInFlight; ++i) {
        size += select(next + i < count, loaded[i], 0);
        skipped += select(next + i < tile.to<UInt>(32), loaded[i], 0);
      }
    });
    places.store(bin, skipped);
    return UInt(size);
  };
  blockExclusiveScan(k, bins, placeType, sumTiles, std::plus<UInt>(),
                     [&](const UInt &bin, const UInt &before, const UInt &) {
                       places.store(bin, places[bin] + before);
                     });
}

void StableSort::Pass::movePairs(Source valueAt, Sink onSorted) {
  Buffer places = k.shared(placeType, static_cast<int>(bins.known().value_or(
                                          BlockDigitRanks::kMaxBins)));
  k.when(tiles > 1, [&] { findPlaces(places); });
  Buffer heldKeys = k.dynamicShared();
  Buffer heldValues = heldKeys + k.arg32(sort.chunk * sort.keys.bytes);
  UInt chunk = k.arg32(sort.chunk);
  k.loop<UInt>(0, items, chunk, [&](const UInt &done) {
    UInt held = min(items - done, chunk);
    BlockDigitRanks ranks(k, held, bins, /*areFew=*/true);
    count(ranks, done);
    ranks.placeBins([&](const UInt &bin) { return ranks.getCount(bin); });
    ranks.rank([&](const UInt &i) { return getKey(done + i); },
               [&](const UInt &key) { return getDigit(key); },
               [&](const UInt &i, const UInt &key, const UInt &place) {
                 sort.keys.store(k, heldKeys, Int(place), key);
                 sort.values.store(k, heldValues, Int(place),
                                   read(sort.values, valueAt, done + i));
               });
    k.strided(held, [&](const UInt &i) {
      UInt key = sort.keys.load(k, heldKeys, Int(i));
      UInt value = sort.values.load(k, heldValues, Int(i));
      Var<Int> place = i.to<Int>(64);
      k.when(tiles > 1, [&] {
        UInt digit = getDigit(key);
        UInt start = places[digit];
        place = (start + (i - ranks.getStart(digit)).to(placeType)).to<Int>(64);
      });
      Int to = getSegmentStart(number) + place;
      sort.keys.store(k, k.output(sort.keys.memref), to, key);
      sort.values.store(k, k.output(sort.values.memref), to, value);
      if (onSorted)
        k.when(number == k.arg(sort.passes) - 1,
               [&] { onSorted(k, value.to<Int>(64), place); });
    });
    k.when(done + chunk < items, [&] {
      k.barrier();
      k.strided(bins, [&](const UInt &bin) {
        UInt end = select(bin + 1 < bins,
                          ranks.getStart(min(bin + 1, bins - 1)), held);
        UInt taken = end - ranks.getStart(bin);
        places.store(bin, places[bin] + taken.to(placeType));
      });
    });
  });
}

void StableSort::run(Source keyAt, Source valueAt, Sink onSorted,
                     function_ref<Pred(Kernel &, const Int &)> wanted) {
  auto launch = [&](StringRef name, const Launch &shape,
                    function_ref<void(Kernel &)> body) {
    host.launch(name, shape, [&](Kernel &k) {
      k.when(wanted ? wanted(k, Int(k.divide(k.block(), tiles).quotient))
                    : k.boolean(true),
             [&] { body(k); });
    });
  };
  Launch shape = {select(length > 0, segments * tiles, 0),
                  BlockDigitRanks::kThreads};
  shape.residentThreads = 768;
  Int passesAtOnce = select(tiles == 1, passes, 1);
  host.repeatFor(passes / passesAtOnce, [&](const Int &first) {
    host.when(tiles > 1, [&] {
      launch("sort_count", shape, [&](Kernel &k) {
        Pass(*this, k, k.arg(first), keyAt).writeCounts();
      });
    });
    Launch moving = shape;
    moving.sharedBytes = chunk * (keys.bytes + values.bytes);
    launch("sort_move", moving, [&](Kernel &k) {
      k.loop<Int>(0, k.arg(passesAtOnce), 1, [&](const Int &i) {
        Pass(*this, k, k.arg(first) + i, keyAt).movePairs(valueAt, onSorted);
      });
    });
  });
}

Pred StableSort::contains(Kernel &k, const Int &segment, const Int &key) const {
  Var<Int> low = segment * k.arg(length), high = low + k.arg(length);
  Var<Pred> isFound = k.boolean(false);
  k.whileLoop([&] { return (low < high) & !isFound; },
              [&] {
                Int middle = (low + high) >> 1, there = getKey(k, middle);
                isFound = there == key;
                low = select(there < key, middle + 1, low);
                high = select(there < key, high, middle);
              });
  return isFound;
}

Int StableSort::countBelow(Kernel &k, const Int &segment,
                           const Int &key) const {
  auto isBelow = [&](const UInt &count) {
    UInt last = keys.load(k, k.input(keys.memref),
                          segment * k.arg(length) - 1 + count.to<Int>(64));
    return last < key.to<UInt>(last.type());
  };
  UInt all = k.arg(length).to<UInt>(host.getCountType(length));
  Var<UInt> below = all;
  k.when(all > 0, [&] {
    k.when(!isBelow(all), [&] { below = findLast(all, isBelow); });
  });
  return below.to<Int>(64);
}

} // namespace mlir::pluck::kernels
