//===- Bags.cpp - Ids and their bags, in kernels --------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Two views of an op's ids as the segments of a segmented sum. `Bags` groups
// them by bag, and finds an id's bag by bisecting the offsets, or by dividing
// where all bags have one length. `SortedIds` groups them by the table's row.
// It runs the stable sort with the row as the key, and gives skipped ids a key
// past the last row.
//
// That sort is the only launch here. Everything else runs in the calling
// thread, and uses no shared memory.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Embedding/Bags.h"

#include "mlir/IR/TypeUtilities.h"

namespace mlir::pluck::kernels {

static Int getSize(Host &host, OpFoldResult size) {
  if (auto value = dyn_cast<Value>(size))
    return host.sizeClause(value, nullptr);
  return host.sizeClause(nullptr, cast<IntegerAttr>(cast<Attribute>(size)));
}

/// An element of an index tensor, whose type may vary in a batch.
static Int loadIndex(Kernel &k, Value memref, const Pred &isWide,
                     const Int &i) {
  Var<Int> index = k.i64(0);
  k.when(
      k.flag(isWide),
      [&] { index = k.input(memref).as(k.getI64Type()).loadIndex(i); },
      [&] { index = k.input(memref).as(k.getI32Type()).loadIndex(i); });
  return index;
}

Bags::Bags(Host &host) {
  Batch &batch = host.getBatch();
  SmallVector<BagOperands> members =
      llvm::map_to_vector(batch.getMembers(), [](Operation *member) {
        return getBagOperands(cast<DispatchOp>(member));
      });
  auto pick = [&](function_ref<int64_t(const BagOperands &)> get) {
    return batch.pickNumber(llvm::map_to_vector(members, get));
  };
  auto isWide = [](Value memref) {
    return memref && getStoredBytes(memref) == 8;
  };
  hasWideIds = pick([&](auto &one) { return isWide(one.ids); }) != 0;
  hasWideOffsets = pick([&](auto &one) { return isWide(one.offsets); }) != 0;
  hasWeights = pick([](auto &one) { return one.weights != nullptr; }) != 0;
  isShard = pick([](auto &one) { return !one.offset.isNull(); }) != 0;
  updatesShard =
      pick([](auto &one) { return !one.update.offset.isNull(); }) != 0;
  isMean = pick([](auto &one) { return one.mode == BagMode::Mean; }) != 0;
  scalesByFrequency = pick([](auto &one) { return one.scaleGradByFreq; }) != 0;

  op = batch.pickOperands(members);
  ids = host.elements(op.ids);
  firstId = op.offset ? getSize(host, op.offset) : host.i64(0);
  tableRows = op.rows ? getSize(host, op.rows) : host.dim(op.table, 0);
  firstTarget =
      op.update.offset ? getSize(host, op.update.offset) : host.i64(0);
  targetRows = op.update.isStep ? host.dim(op.table, 0) : tableRows;
  // A member without padding leaves out an id that names no row anyway.
  if (Int given = pick([](auto &one) { return one.paddingIdx.value_or(-1); });
      given.known() != -1)
    paddingId = select(given < 0, firstId - 1, given);
  op.offset = op.update.offset = nullptr;
  op.paddingIdx.reset();
  if (op.offsets) {
    checks = host.dim(op.offsets, 0);
    segments = checks - 1;
    entries = select(segments > 0, ids, 0);
    writesEmpty = host.boolean(true);
    areRanges = true;
    return;
  }
  checks = host.i64(0);
  length = op.areSlots ? host.dim(op.ids, 1) : host.i64(1);
  segments = op.areSlots ? host.dim(op.ids, 0) : ids;
  entries = ids;
  writesEmpty = *length == 0;
}

Int Bags::readRow(Kernel &k, const Int &position) const {
  IdRule rule = {op, k.arg(firstId), k.arg(tableRows)};
  Int id = loadIndex(k, op.ids, hasWideIds, position);
  k.reportFault(rule.isFault(id) & !k.flag(isShard), BagOperands::BadId,
                position, id);
  Int row = rule.getRow(id);
  return paddingId ? select(id == k.arg(*paddingId), -1, row) : row;
}

Int Bags::loadOffset(Kernel &k, const Int &i) const {
  return loadIndex(k, op.offsets, hasWideOffsets, i);
}

Int Bags::readRowInBag(Kernel &k, const Int &position) const {
  Int row = readRow(k, position);
  if (!op.offsets)
    return row;
  Pred isAfterStart = position >= readOffset(k, k.i64(0));
  return select(isAfterStart & (position < readOffset(k, k.arg(segments))), row,
                -1);
}

Int Bags::readTargetRow(Kernel &k, const Int &position) const {
  Int row = readRowInBag(k, position);
  if (!op.update.isStep)
    return row;
  BagOperands update = IdRule::getUpdateClauses(op);
  IdRule rule = {update, k.arg(firstTarget), k.arg(targetRows)};
  k.reportFault(rule.isFault(row) & !k.flag(updatesShard),
                BagOperands::BadUpdateId, position, row);
  return rule.getRow(row);
}

Float Bags::readWeight(Kernel &k, const Int &position) const {
  Var<Float> weight =
      k.real(getSumType(getElementTypeOrSelf(op.grad ? op.grad : op.table)), 1);
  k.when(k.flag(hasWeights), [&] {
    weight = floatFromBits(k.input(op.weights)[position],
                           getElementTypeOrSelf(op.weights))
                 .to(weight.type());
  });
  return weight;
}

Int Bags::findSegment(Kernel &k, const Int &entry,
                      const EntryRange &among) const {
  if (length)
    return Int(k.divide(UInt(entry), *length).quotient);
  return among.begin +
         Int(findLast(UInt(among.end - among.begin), [&](const UInt &i) {
           return loadOffset(k, among.begin + Int(i)) <= entry;
         }));
}

EntryRange Bags::getRange(Kernel &k, const Int &segment) const {
  if (length)
    return Segments::getRange(k, segment);
  Int begin = readOffset(k, segment);
  return {begin, readOffset(k, segment + 1)};
}

SegmentEntry Bags::readEntry(Kernel &k, const Int &entry) const {
  Int row = readRow(k, entry);
  return {row, readWeight(k, entry), entry};
}

Pred Bags::isEmpty(Kernel &k, const Int &segment) const {
  EntryRange range = getRange(k, segment);
  return range.begin >= range.end;
}

// Any faulty offset counts, so that the fast sum meets only bags that tile the
// ids.
UInt Bags::check(Kernel &k, const Int &i) const {
  Int previous = loadOffset(k, max(i - 1, 0));
  Int offset = loadOffset(k, i);
  Pred isBad =
      IdRule::isBadOffset(i, previous, offset, k.arg(segments), k.arg(ids));
  k.reportFault(isBad, BagOperands::BadOffset, i, offset);
  return select(isBad, k.u32(kOverlap), 0) |
         select((i > 0) & (previous == offset), k.u32(kEmpty), 0);
}

SortedIds::SortedIds(Host &host, const Bags &bags)
    : bags(bags), sort(host, host.getPolicies().embedding, host.i64(1),
                       bags.ids, bags.targetRows, bags.ids) {
  entries = bags.ids;
  segments = bags.targetRows;
  checks = host.i64(0);
  writesEmpty = host.boolean(true);
  sort.run(
      [&](Kernel &k, const Int &, const Int &position) {
        return Int(min(UInt(bags.readTargetRow(k, position)),
                       UInt(k.arg(bags.targetRows))));
      },
      [](Kernel &, const Int &, const Int &position) { return position; });
}

Int SortedIds::getRow(Kernel &k, const Int &i) const {
  Int key = sort.getKey(k, i);
  return select(key < k.arg(bags.targetRows), key, -1);
}

Int SortedIds::getRowAtEdge(Kernel &k, const Int &i, int step) const {
  Int row = getRow(k, i);
  Int other = clamp(i + step, 0, k.arg(entries) - 1);
  return select((other == i) | (getRow(k, other) != row), row, -1);
}

SegmentEntry SortedIds::readEntry(Kernel &k, const Int &entry) const {
  Int position = getPosition(k, entry);
  Int bag = bags.findBag(k, position);
  return {bag, bags.readWeight(k, position), position};
}

Pred SortedIds::isEmpty(Kernel &k, const Int &segment) const {
  return !sort.contains(k, k.i64(0), segment);
}

} // namespace mlir::pluck::kernels
