//===- Sweep.cpp - One pass over a pattern --------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// How every attention kernel reads a CSR pattern. Offsets are clamped and
// columns checked before either reaches an address, and bad ones are reported
// as faults. A transposed pattern is Pluck's own work, so it is trusted. The
// readers run in whichever thread calls them.
//
// `checkMasks` searches the float masks for additive entries, inside the
// caller's launch. Each warp takes 256 elements at a time, with 8 coalesced
// loads in flight in each lane.
//
// No shared memory.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Attention/Sweep.h"

#include "Builder/Rules/AdditiveMask.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::pluck::kernels {

Sweep Sweep::overQueries(Host &host, const AttentionOperands &op) {
  Sweep sweep;
  sweep.op = op;
  sweep.offsets = op.offsets;
  sweep.columns = op.columns;
  sweep.entries = host.product(op.columns, 2, op.hasLists() ? 4 : 3);
  sweep.patternBatches = host.dim(op.columns, 0);
  sweep.patternHeads = host.dim(op.columns, 1);
  sweep.batches = host.dim(op.q, 0);
  sweep.headsPerBatch = host.dim(op.q, 1);
  sweep.rows = host.dim(op.q, 2);
  sweep.positions = host.dim(op.k, 2);
  sweep.sharing = sweep.headsPerBatch / max(host.dim(op.k, 1), 1);
  sweep.merged = sweep.repeats = sweep.headRepeats = host.i64(1);
  sweep.widths = {host.dim(op.k, 3), host.dim(op.v, 3)};
  sweep.own = {op.q, nullptr};
  sweep.other = {op.k, op.v};
  return sweep;
}

Int Sweep::getOtherStride(Host &host, int array) const {
  return host.getViewLayout(other[array]).empty()
             ? widths[array]
             : host.getRowStride(other[array]);
}

void Sweep::chooseWidth(Host &host, ArrayRef<int> common,
                        function_ref<void(const Sweep &)> body) const {
  if (common.empty() || (widths[0].known() && widths[1].known()))
    return body(*this);
  Sweep sized = *this;
  sized.widths.fill(host.i64(common.front()));
  host.when((widths[0] == common.front()) & (widths[1] == common.front()),
            [&] { body(sized); },
            [&] { chooseWidth(host, common.drop_front(), body); });
}

PatternReader::PatternReader(Kernel &k, const Sweep &sweep, const Int &pattern,
                             Type rowType)
    : k(k), sweep(sweep), pattern(pattern), rowType(rowType) {
  if (sweep.offsets)
    offsets =
        k.input(sweep.offsets) + pattern * k.arg(sweep.getPatternRows() + 1);
}

Int PatternReader::getOffset(const Int &patternRow) const {
  return clamp(offsets.loadIndex(patternRow), 0, k.arg(sweep.entries));
}

EntryRange PatternReader::getRange(const Int &patternRow) const {
  Int row = patternRow.to(64);
  if (!offsets)
    return {row * k.arg(getListLength()), (row + 1) * k.arg(getListLength())};
  Int begin = offsets.loadIndex(row);
  Int end = offsets.loadIndex(row + 1);
  if (sweep.isTransposed)
    return {begin, end};
  Int entries = k.arg(sweep.entries);
  Int at = pattern * k.arg(sweep.getPatternRows() + 1) + row;
  Pred badBegin = UInt(begin) > UInt(entries);
  k.reportFault(badBegin | (end < begin) | (end > entries),
                SparseAttentionOp::BadOffset, select(badBegin, at, at + 1),
                select(badBegin, begin, end));
  begin = clamp(begin, 0, entries);
  return {begin, clamp(end, begin, entries)};
}

Int PatternReader::findGroup(const Int &entry, int groupRows) const {
  if (!offsets)
    return Int(k.divide(UInt(entry), getListLength() * groupRows).quotient);
  return findLast(UInt(narrow(ceilDiv(sweep.getPatternRows(), groupRows))),
                  [&](const UInt &group) {
                    return offsets.loadIndex(group * groupRows) <= entry;
                  })
      .to<Int>(64);
}

Pred PatternReader::isSoleOwner(const Int &group, int groupRows,
                                const EntryRange &range) const {
  // The entries for which bisection gives one answer are an interval.
  Pred ownsFirst = findGroup(range.begin, groupRows) == group;
  return ownsFirst & (findGroup(range.end - 1, groupRows) == group);
}

UInt PatternReader::loadColumn(const Int &entry, const Pred &wanted) const {
  Buffer columns = k.input(sweep.columns) + pattern * k.arg(sweep.entries);
  Var<UInt> stored = k.constant<UInt>(columns.getElementType(), -1);
  k.when(wanted, [&] { stored = columns[entry]; });
  return stored;
}

Int PatternReader::checkColumn(const UInt &stored, const Int &entry) const {
  Int column = Int(stored).to(64);
  if (sweep.isTransposed)
    return column.to(rowType);
  Pred inside =
      UInt(column) < UInt(k.arg(ceilDiv(sweep.positions, sweep.op.block)));
  k.reportFault((column != -1) & !inside, sweep.op.getColumnFault(),
                pattern * k.arg(sweep.entries) + entry, column);
  return select(inside, column.to(rowType), -1);
}

OtherRow PatternReader::decode(const Int &column, const Int &inBlock) const {
  int block = sweep.op.block;
  Int positions = narrow(sweep.positions);
  Int blocks = narrow(max(ceilDiv(sweep.positions, block), 1));
  Int mergedHead =
      sweep.merged.known() == 1
          ? column.like(0)
          : Int(k.divide(UInt(column).to(64), ceilDiv(sweep.positions, block))
                    .quotient)
                .to(rowType);
  Int position = column - mergedHead * blocks;
  if (block == 1)
    return {column >= 0, column, position};
  position = position * block + inBlock;
  return {(column >= 0) & ((positions % block == 0) | (position < positions)),
          mergedHead * positions + position, position};
}

Pred PatternReader::isInOrder(const Int &own, const Int &position) const {
  if (!sweep.op.causal)
    return k.boolean(true);
  // The last query is level with the last key.
  Int level = own + narrow(sweep.positions - sweep.rows);
  return sweep.isTransposed ? position >= level : position <= level;
}

Pred PatternReader::isUnmasked(const Int &own, const Int &position) const {
  Value mask = sweep.op.attnMask;
  if (!mask)
    return k.boolean(true);
  Int at = sweep.isTransposed
               ? position.to(64) * k.arg(sweep.rows) + own.to(64)
               : own.to(64) * k.arg(sweep.positions) + position.to(64);
  return isNonzero(k.input(mask)[at], getElementTypeOrSelf(mask));
}

Pred PatternReader::meets(const Int &own, const OtherRow &other) const {
  Var<Pred> kept = other.exists & isInOrder(own, other.position);
  if (sweep.op.attnMask)
    k.when(kept, [&] { kept = isUnmasked(own, other.position); });
  return kept;
}

Int HeadReader::getPattern(Kernel &k, const Sweep &sweep, const Int &head) {
  Division at = k.divide(UInt(head), sweep.headsPerBatch);
  Int batch = select(k.arg(sweep.patternBatches) == 1, 0, Int(at.quotient));
  if (sweep.op.sharesPattern(1))
    return batch;
  return batch * k.arg(sweep.patternHeads) +
         Int(k.divide(at.remainder, sweep.getHeadsInPattern()).quotient);
}

HeadReader::HeadReader(Kernel &k, const Sweep &sweep, const Int &head,
                       Type rowType)
    : PatternReader(k, sweep, getPattern(k, sweep, head), rowType), head(head) {
}

Int HeadReader::getKeyHead() const {
  UInt own = sweep.op.sharesKeys()
                 ? k.divide(UInt(head), sweep.headsPerBatch).remainder
                 : UInt(head);
  return Int(k.divide(own, sweep.sharing).quotient);
}

Int HeadReader::getFirstOtherRow(const Int &repeat) const {
  Int positions = k.arg(sweep.positions);
  if (!sweep.isTransposed)
    return getKeyHead() * positions;
  Int later = repeat;
  if (sweep.op.sharesKeys()) {
    Division at = k.divide(UInt(repeat), sweep.headRepeats);
    later = Int(at.quotient) * k.arg(sweep.headsPerBatch * sweep.sharing) +
            Int(at.remainder);
  }
  return (head * k.arg(sweep.sharing) + later) * positions;
}

Pred HeadReader::keepsPair(const Int &own, const Int &other,
                           const Pred &exists) const {
  if (!sweep.padsByOther())
    return exists;
  Int inBatch = sweep.headsPerBatch * sweep.sharing * sweep.positions;
  return keepsKey(Int(k.divide(UInt(other), inBatch).quotient), own, exists);
}

Pred HeadReader::keepsKey(const Int &batch, const Int &key,
                          const Pred &exists) const {
  Value mask = sweep.op.keyPaddingMask;
  if (!mask)
    return exists;
  Int keys = k.arg(sweep.isTransposed ? sweep.rows : sweep.positions);
  Var<Pred> kept = exists;
  k.when(exists, [&] {
    kept = isNonzero(k.input(mask)[batch * keys + key.to(64)],
                     getElementTypeOrSelf(mask));
  });
  return kept;
}

static constexpr int kMaskLoadsInFlight = 8;

/// The sweep over keys follows one over queries, which has checked them.
static SmallVector<AdditiveMask, 2> getCheckedMasks(Host &host,
                                                    const Sweep &sweep) {
  if (sweep.isTransposed || !host.reportsFaults())
    return {};
  return AdditiveMask::findIn(sweep.op);
}

Int countMaskThreads(Host &host, const Sweep &sweep) {
  Int entries = host.i64(0);
  for (const AdditiveMask &rule : getCheckedMasks(host, sweep))
    entries = max(entries, host.elements(rule.mask));
  return ceilDiv(entries, kMaskLoadsInFlight);
}

void checkMasks(Kernel &k, const Sweep &sweep, const Int &threads) {
  for (const AdditiveMask &rule : getCheckedMasks(k.getHost(), sweep)) {
    Buffer mask = k.input(rule.mask);
    Int count = k.arg(k.getHost().elements(rule.mask));
    // A warp takes a chunk at a time, with all of its loads in flight. Only a
    // chunk that has a fault or is cut short takes the inner loop.
    constexpr int kChunk = kWarpSize * kMaskLoadsInFlight;
    k.loop<Int>(
        Int(k.globalWarp()) * kChunk, count,
        k.arg(threads * kMaskLoadsInFlight), [&](const Int &chunk) {
          Int first = chunk + k.lane().to<Int>(64), end = chunk + kChunk;
          Var<Pred> isSuspect = end > count;
          k.when(end <= count, [&] {
            for (int i = 0; i < kChunk; i += kWarpSize)
              isSuspect |= rule.isAdditive((mask + first)[i]);
          });
          k.when(isSuspect, [&] {
            k.loop<Int>(first, min(end, count), kWarpSize, [&](const Int &i) {
              UInt bits = mask[i];
              k.reportFault(rule.isAdditive(bits), rule.fault, i,
                            rule.describe(bits));
            });
          });
        });
  }
}

std::optional<Float> loadSink(Kernel &k, const AttentionOperands &op,
                              const Int &query) {
  if (!op.sinks)
    return std::nullopt;
  UInt head = k.divide(UInt(query), k.getHost().dim(op.q, 2)).quotient;
  return floatFromBits(
      k.input(op.sinks)[k.divide(head, k.getHost().dim(op.q, 1)).remainder],
      k.getF32Type());
}

// A grid's first block is a multiple of 2^30, which is the most that it has. As
// a sum, ptxas would keep the number from the kernel's start.
UInt hideBlock(Kernel &k) {
  UInt inGrid = UInt(k, gpu::BlockIdOp::create(k, gpu::Dimension::x)).to(64);
  return emitInstruction("or.b64 $0, $1, $2", k.getI64Type(),
                         {k.block() - inGrid, inGrid});
}

Float getScale(Kernel &k, const Sweep &sweep, double factor) {
  Type type = getSumType(sweep.op.getElementType());
  if (sweep.op.scale)
    return k.real(type, *sweep.op.scale * factor);
  return k.real(type, factor) /
         k.apply<math::SqrtOp>(k.arg32(sweep.widths[0]).to<Float>(type));
}

} // namespace mlir::pluck::kernels
