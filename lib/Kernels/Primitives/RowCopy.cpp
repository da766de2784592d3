//===- RowCopy.cpp - The wide row copy ------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each lane issues several loads before its first store. The unit of a load is
// the widest of 16 bytes, 4 bytes and one element that the pointers and the
// row's size allow. Wide rows go one after another, with the lanes side by
// side. Narrow rows are laid end to end, so that no lane idles: each load first
// finds its row.
//
// Shared memory: misaligned rows, unless they are very short, are loaded in
// aligned units into a slot each, and stored from there. See Spans.cpp.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Primitives/RowCopy.h"

#include "Kernels/Primitives/Spans.h"

namespace mlir::pluck::kernels {

/// Shorter rows are better laid end to end than staged one after another.
static constexpr int kLeastStagedBytes = 256;

static int getBatchBytes(int inFlight) { return inFlight * kWarpSize * 16; }

static Pred allowsUnit(Host &host, const RowArrays &arrays, int unit) {
  Int steps = arrays.rowBytes;
  SmallVector<Int> layout = host.getViewLayout(arrays.destination);
  for (const Int &step : ArrayRef(layout).drop_back(layout.empty() ? 0 : 1))
    steps |= step * getStoredBytes(arrays.destination);
  return ((steps & (unit - 1)) == 0) & host.isAligned(arrays.source, unit) &
         host.isAligned(arrays.destination, unit);
}

Int RowArrays::getStageBytes(Host &host, const Policy &policy) const {
  return select(!allowsUnit(host, *this, 16) & (rowBytes >= kLeastStagedBytes),
                host.i64(policy.copyThreads / kWarpSize) *
                    (getBatchBytes(policy.copyLoads) + kSectorBytes),
                0);
}

Int getRowBytes(Host &host, Value memref) {
  auto type = cast<MemRefType>(memref.getType());
  return host.product(memref, 1, type.getRank()) * getStoredBytes(memref);
}

RowSplit::RowSplit(const Policy &policy, const Int &rows, const Int &rowBytes,
                   const Int &warpBytes)
    : policy(policy), rows(rows) {
  deal(rowBytes, roundUp(clamp(rows.like(warpBytes), 1, 1 << 20),
                         getBatchBytes(policy.copyLoads)));
}

void RowSplit::deal(const Int &rowBytes, const Int &share) {
  warpShare = share;
  Int bytes = max(rowBytes, 1);
  rowsPerWarp = clamp(share / bytes, 1, kWarpSize);
  pieces = ceilDiv(bytes, share);
  pieceBytes = roundUp(ceilDiv(bytes, pieces),
                       select(share < getBatchBytes(policy.copyLoads),
                              share.like(kSectorBytes), 16 * kWarpSize));
}

RowSplit RowSplit::ofGather(const Policy &policy, const Int &rows,
                            const Int &rowBytes) {
  return {policy, rows, rowBytes,
          min(rows * rowBytes / (policy.multiprocessors * 64),
              policy.copyWarpBytes)};
}

RowSplit RowSplit::ofScatter(const RowSplit &large, const Int &rowBytes,
                             const Int &copies) {
  const Policy &policy = large.policy;
  Int blockBytes = max(policy.scatterBlockBytes / max(copies, 1),
                       large.rows * rowBytes / policy.multiprocessors);
  Int share = max(blockBytes / (policy.copyThreads / kWarpSize) & -kSectorBytes,
                  kSectorBytes);
  RowSplit split = large;
  split.deal(rowBytes, select(share < getBatchBytes(policy.copyLoads), share,
                              large.warpShare));
  return split;
}

Int RowSplit::getBlocks() const {
  return ceilDiv(ceilDiv(rows, rowsPerWarp) * pieces,
                 policy.copyThreads / kWarpSize);
}

WarpRowCopy::WarpRowCopy(Host &host, Kernel &k, const RowSplit &split)
    : host(host), k(k), inFlight(split.policy.copyLoads),
      batchUnits(inFlight * kWarpSize), pieces(k.arg(split.pieces)),
      pieceBytes(k.arg(split.pieceBytes)) {
  auto [group, rest] = k.divide(k.globalWarp(), split.pieces);
  piece = Int(rest);
  Int rowsPerWarp = k.arg(split.rowsPerWarp);
  hasSeveralRows = rowsPerWarp > 1;
  firstRow = Int(group) * rowsPerWarp;
  rowCount = clamp(k.arg(split.rows) - firstRow, 0, rowsPerWarp).to<UInt>(32);
}

struct WarpRowCopy::Job {
  /// Both in bytes. Each is at the warp's first byte of row 0.
  Buffer source, destination;
  /// Where this lane's row starts in the source, or a negative number.
  Int sourceOffset;
  Int rowBytes;
  /// The first byte to copy from each row, and their number.
  Int begin, bytes;
  /// Where this lane's row starts in a destination that is a view.
  std::optional<UInt> destinationOffset;
};

void WarpRowCopy::scatterBy(const Int &count, DestinationOf rowOfCopy) {
  copies = count;
  destinationOf = rowOfCopy;
}

void warpForEachPlace(Kernel &k, const Int &copies,
                      function_ref<Int(const Int &)> placeOf,
                      function_ref<void(const Int &)> visit) {
  k.loop<Int>(0, copies, kWarpSize, [&](const Int &first) {
    UInt count = min(copies - first, kWarpSize).to<UInt>(32);
    Int mine = placeOf(first + min(k.lane(), count - 1).to<Int>(64));
    k.loop<UInt>(0, count, 1, [&](const UInt &lane) {
      Int place(shuffle(UInt(mine), lane));
      k.when(place >= 0, [&] { visit(place); });
    });
  });
}

/// Calls `body` with each place of the warp's row number `row`. If the
/// whole warp asks for one row, each lane looks up one of its places.
void WarpRowCopy::forEachDestination(const Job &job, const UInt &row,
                                     bool isWarpWide,
                                     function_ref<void(const Buffer &)> body) {
  Int own = firstRow + row.to<Int>(64);
  if (job.destinationOffset)
    return body(job.destination + Int(shuffle(*job.destinationOffset, row)));
  if (!destinationOf)
    return body(job.destination + own * job.rowBytes);
  auto placeOf = [&](const Int &copy) {
    return destinationOf(own, copy) * job.rowBytes;
  };
  auto visit = [&](const Int &offset) { body(job.destination + offset); };
  if (isWarpWide)
    return warpForEachPlace(k, copies, placeOf, visit);
  k.loop<Int>(0, copies, 1, [&](const Int &copy) {
    Int offset = placeOf(copy);
    k.when(offset >= 0, [&] { visit(offset); });
  });
}

void WarpRowCopy::copyWide(const Job &job, int unit) {
  UInt units = UInt(job.bytes) / unit;
  k.loop<UInt>(0, rowCount, 1, [&](const UInt &row) {
    Int offset(shuffle(UInt(job.sourceOffset), row));
    Buffer from = (job.source + offset).asUnits(unit) + k.lane();
    k.loop<UInt>(0, units, batchUnits, [&](const UInt &first) {
      auto batch = [&](const UInt &count, const Pred &isReal) {
        // Spelled so that a static count leaves only the partial warp a test.
        auto has = [&](int i) {
          return (count >= (i + 1) * kWarpSize) |
                 ((count > i * kWarpSize) & (k.lane() + i * kWarpSize < count));
        };
        SmallVector<UInt> data;
        for (int i = 0; i < inFlight; ++i)
          data.push_back(
              (from + first + i * kWarpSize).loadIf(has(i) & isReal));
        forEachDestination(
            job, row, /*isWarpWide=*/true, [&](const Buffer &start) {
              Buffer to = start.asUnits(unit) + k.lane() + first;
              for (int i = 0; i < inFlight; ++i)
                k.when(has(i), [&] { to.store(i * kWarpSize, data[i]); });
            });
      };
      UInt count = min(units - first, batchUnits).to(32);
      k.when(
          offset >= 0,
          [&] {
            k.when(
                count == batchUnits,
                [&] { batch(k.u32(batchUnits), k.boolean(true)); },
                [&] { batch(count, k.boolean(true)); });
          },
          [&] { batch(count, k.boolean(false)); });
    });
  });
}

void WarpRowCopy::copyNarrow(const Job &job, int unit) {
  UInt units = job.bytes.to<UInt>(32) / unit;
  UInt total = rowCount * units;
  // The high half of `i * inverse` is `i / units`, for every `i` below 2^19.
  UInt inverse = (UINT32_MAX / max(units, 1)).to(64) + 1;
  auto getRowOf = [&](const UInt &at) {
    return ((at.to(64) * inverse) >> 32).to(32);
  };
  Buffer to = (job.destination + firstRow * job.rowBytes).asUnits(unit);
  k.loop<UInt>(0, total, batchUnits, [&](const UInt &first) {
    UInt mine = first + k.lane();
    SmallVector<UInt> data;
    for (int i = 0; i < inFlight; ++i) {
      UInt at = mine + i * kWarpSize;
      UInt row = getRowOf(at);
      Int offset(shuffle(UInt(job.sourceOffset), row));
      data.push_back(((job.source + offset).asUnits(unit) + (at - row * units))
                         .loadIf((at < total) & (offset >= 0)));
    }
    for (int i = 0; i < inFlight; ++i) {
      UInt at = mine + i * kWarpSize;
      auto storeInRow = [&](const Buffer &start) {
        start.asUnits(unit).store(at - getRowOf(at) * units, data[i]);
      };
      if (job.destinationOffset) {
        forEachDestination(job, getRowOf(at), /*isWarpWide=*/false,
                           [&](const Buffer &start) {
                             k.when(at < total, [&] { storeInRow(start); });
                           });
        continue;
      }
      k.when(at < total, [&] {
        if (!destinationOf)
          return (to + mine).store(i * kWarpSize, data[i]);
        forEachDestination(job, getRowOf(at), /*isWarpWide=*/false, storeInRow);
      });
    }
  });
}

void WarpRowCopy::copyStaged(const Job &job, Value source) {
  SpanLoader loader(k, source);
  int batchBytes = getBatchBytes(inFlight), room = batchBytes + kSectorBytes;
  Buffer slots = stage.asUnits(1) + k.warp() * room;
  k.loop<Int>(0, job.bytes, batchBytes, [&](const Int &done) {
    UInt bytes = min(job.bytes - done, batchBytes).to<UInt>(32);
    UInt pitch = roundUp(bytes, kSectorBytes) + kSectorBytes;
    Int start =
        select(job.sourceOffset < 0, -1, job.sourceOffset + job.begin + done);
    Var<UInt> firstOfBatch = k.u32(0);
    // Visits as many rows as have a slot, and gives the next one.
    auto forEachRow =
        [&](function_ref<void(const UInt &, const Buffer &, const Int &)>
                body) {
          Var<UInt> row = firstOfBatch, used = k.u32(0);
          k.repeat([&] {
            body(row, slots + used, Int(shuffle(UInt(start), row)));
            row += 1;
            used += pitch;
            return (row < rowCount) & (used + pitch <= room);
          });
          return UInt(row);
        };
    auto write = [&](const UInt &row, const Buffer &slot, const Int &offset) {
      Buffer from = loader.locate(slot, offset);
      UInt count = bytes / from.getElementBytes();
      forEachDestination(job, row, /*isWarpWide=*/true, [&](const Buffer &at) {
        Buffer to = (at + done).as(from.getElementType());
        k.when(
            offset >= 0, [&] { warpStoreSpan(k, to, from, count); },
            [&] { warpClearSpan(k, to, count.to<Int>(64)); });
      });
    };
    k.whileLoop(
        [&] { return firstOfBatch < rowCount; },
        [&] {
          forEachRow([&](const UInt &, const Buffer &slot, const Int &offset) {
            loader.start(slot, offset, bytes, k.lane(), k.u32(kWarpSize));
          });
          k.awaitCopies();
          k.syncWarp();
          firstOfBatch = forEachRow(write);
          k.syncWarp();
        });
  });
}

void warpClearRows(Kernel &k, Value memref, const Int &first,
                   const Int &count) {
  Int width = k.arg(k.getHost().product(
      memref, 1, cast<MemRefType>(memref.getType()).getRank()));
  warpClearSpan(k, k.output(memref) + first * width, count * width);
}

void WarpRowCopy::copy(const RowArrays &arrays, const Int &sourceRow,
                       const Int &begin, const Int &bytes, bool mayStage) {
  Int rowBytes = k.arg(arrays.rowBytes);
  Job job = {k.input(arrays.source).asUnits(1) + begin,
             k.output(arrays.destination).asUnits(1) + begin,
             sourceRow * rowBytes,
             rowBytes,
             begin,
             bytes,
             std::nullopt};
  if (!host.getViewLayout(arrays.destination).empty())
    job.destinationOffset = UInt(k.getRowStart(arrays.destination, getRow()) *
                                 getStoredBytes(arrays.destination));
  auto copyIn = [&](int unit, const Pred &isNarrow) {
    k.when(
        isNarrow, [&] { copyNarrow(job, unit); }, [&] { copyWide(job, unit); });
  };
  Pred isNarrow = hasSeveralRows & (rowBytes <= getBatchBytes(inFlight) / 2);
  auto copyInSmallUnits = [&](const Pred &narrow) {
    int element = k.output(arrays.destination).getElementBytes();
    k.when(
        element < 4 ? k.flag(allowsUnit(host, arrays, 4)) : k.boolean(false),
        [&] { copyIn(4, narrow); }, [&] { copyIn(element, narrow); });
  };
  k.when(
      k.flag(allowsUnit(host, arrays, 16)), [&] { copyIn(16, isNarrow); },
      [&] {
        if (!mayStage)
          return copyInSmallUnits(isNarrow);
        k.when(
            rowBytes >= kLeastStagedBytes,
            [&] { copyStaged(job, arrays.source); },
            [&] { copyInSmallUnits(k.boolean(true)); });
      });
}

void WarpRowCopy::copyPiece(const RowArrays &arrays, const Int &sourceRow) {
  Int rowBytes = k.arg(arrays.rowBytes);
  Int begin = piece * pieceBytes;
  Pred isEven = pieces * pieceBytes == rowBytes;
  copy(arrays, sourceRow, begin,
       select(isEven, pieceBytes, clamp(rowBytes - begin, 0, pieceBytes)),
       /*mayStage=*/static_cast<bool>(stage));
}

void WarpRowCopy::copyWhole(const RowArrays &arrays, const Int &sourceRow) {
  k.when(isFirstPiece(), [&] {
    copy(arrays, sourceRow, k.i64(0), k.arg(arrays.rowBytes),
         /*mayStage=*/false);
  });
}

} // namespace mlir::pluck::kernels
