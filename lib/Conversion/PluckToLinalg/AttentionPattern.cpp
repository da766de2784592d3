//===- AttentionPattern.cpp - The keys and scores of a query --------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A query goes through its entries once, a few at a time. The dot products of
// several heads with those keys are one loop, in which each load serves several
// sums.
//
//===----------------------------------------------------------------------===//

#include "Conversion/PluckToLinalg/AttentionPattern.h"

namespace mlir::pluck {

AttentionPattern::AttentionPattern(TensorBuilder &b,
                                   const AttentionOperands &op)
    : b(b), op(op), element(op.getElementType()), sumType(getSumType(element)),
      q(b.dims(op.q)), k(b.dims(op.k)), valueWidth(b.dim(op.v, 3)),
      sharing(q[1] / max(k[1], 1)),
      headsInPattern(q[1] / max(b.dim(op.columns, 1), 1)),
      entries(b.dim(op.columns, op.hasLists() ? 3 : 2)) {
  scale = op.scale ? b.real(sumType, *op.scale)
                   : 1 / b.apply<math::SqrtOp>(q[3].to<Float>(sumType));
  if (!b.reportsFaults())
    return;
  b.forEachIndex({min(q[0], b.dim(op.columns, 0)),
                  min(q[1], b.dim(op.columns, 1)), ceilDiv(q[2], op.block)},
                 [&](ArrayRef<Int> row, const Int &) { checkRow(row); });
  for (const kernels::AdditiveMask &rule : kernels::AdditiveMask::findIn(op))
    checkMask(rule);
}

SmallVector<Float> AttentionPattern::dot(const Int &width, size_t rows,
                                         Element lhs, size_t others,
                                         Element rhs) {
  kernels::Registers<Float> sums(rows * others, scale.like(0));
  b.loop<Int>(0, width, 1, [&](const Int &i) {
    SmallVector<Float> factors;
    for (size_t row = 0; row < rows; ++row)
      factors.push_back(lhs(row, i));
    for (size_t other = 0; other < others; ++other) {
      Float term = rhs(other, i);
      for (size_t row = 0; row < rows; ++row)
        sums[row * others + other] =
            addProduct(sums[row * others + other], factors[row], term);
    }
  });
  return {sums.begin(), sums.end()};
}

Int AttentionPattern::readColumn(ArrayRef<Int> patternRow, const Int &entry) {
  return b.readIndex(
      op.columns, op.hasLists() ? SmallVector<Int>{patternRow[0], patternRow[1],
                                                   patternRow[2], entry}
                                : inPattern(patternRow, entry));
}

EntryRange AttentionPattern::getEntries(ArrayRef<Int> patternRow) {
  if (op.hasLists())
    return {b.i64(0), entries};
  Int begin = b.readIndex(op.offsets, inPattern(patternRow, patternRow[2]));
  Int end = b.readIndex(op.offsets, inPattern(patternRow, patternRow[2] + 1));
  return {clamp(begin, 0, entries), clamp(end, 0, entries)};
}

void AttentionPattern::checkRow(ArrayRef<Int> patternRow) {
  const Int &row = patternRow[2];
  Int pattern = patternRow[0] * b.dim(op.columns, 1) + patternRow[1];
  if (!op.hasLists()) {
    Int position = pattern * b.dim(op.offsets, 2) + row;
    Int begin = b.readIndex(op.offsets, patternRow);
    Int end = b.readIndex(op.offsets, inPattern(patternRow, row + 1));
    b.reportFault(UInt(begin) > UInt(entries), SparseAttentionOp::BadOffset,
                  position, begin);
    b.reportFault((end < begin) | (end > entries), SparseAttentionOp::BadOffset,
                  position + 1, end);
  }
  EntryRange range = getEntries(patternRow);
  b.checkEach(
      range.begin, range.end, op.getColumnFault(),
      (op.hasLists() ? pattern * q[2] + row : pattern) * entries,
      [&](const Int &i) { return readColumn(patternRow, i); },
      [&](const Int &column) {
        return (column < -1) | (column >= ceilDiv(k[2], op.block));
      });
}

void AttentionPattern::checkMask(const kernels::AdditiveMask &rule) {
  Int rows = select(q[0] * q[1] * q[2] > 0, b.dim(rule.mask, 0), 0);
  b.loop<Int>(0, rows, 1, [&](const Int &row) {
    auto forEach = [&](function_ref<void(const Int &, const UInt &)> body) {
      b.loop<Int>(0, k[2], 1, [&](const Int &key) {
        body(row * k[2] + key, b.readBits(rule.mask, {row, key}));
      });
    };
    // Valid data takes only the first loop, which has no branch.
    Var<Pred> any = b.boolean(false);
    forEach(
        [&](const Int &, const UInt &bits) { any |= rule.isAdditive(bits); });
    b.when(any, [&] {
      forEach([&](const Int &position, const UInt &bits) {
        b.reportFault(rule.isAdditive(bits), rule.fault, position,
                      rule.describe(bits));
      });
    });
  });
}

Pred AttentionPattern::isKept(ArrayRef<Int> row, const Int &column,
                              const Int &key) {
  Var<Pred> kept =
      (UInt(column) < UInt(ceilDiv(k[2], op.block))) & (key < k[2]);
  if (op.causal)
    kept &= key <= row[2] + k[2] - q[2];
  auto applyMask = [&](Value mask, const Int &maskRow) {
    if (mask)
      b.when(kept, [&] {
        kept = isNonzero(b.readBits(mask, {maskRow, key}),
                         getElementTypeOrSelf(mask));
      });
  };
  applyMask(op.keyPaddingMask, row[0]);
  applyMask(op.attnMask, row[2]);
  return kept;
}

void AttentionPattern::forEachKeys(
    const HeadRow &row, size_t heads, Element query,
    function_ref<void(ArrayRef<HeadRow>, ArrayRef<kernels::CappedScore>)>
        body) {
  HeadRow patternRow = {op.sharesPattern(0) ? b.i64(0) : row[0],
                        op.sharesPattern(1) ? b.i64(0)
                                            : row[1] / headsInPattern,
                        row[2] / op.block};
  auto getColumn = [&](const Int &entry) {
    return readColumn(patternRow, Int(UInt(entry) / op.block));
  };
  auto getKey = [&](const Int &entry) {
    return getColumn(entry) * op.block + (entry & (op.block - 1));
  };
  auto counts = [&](const Int &entry) {
    Int column = getColumn(entry);
    return isKept(row, column, getKey(entry));
  };
  EntryRange blocks = getEntries(patternRow);
  Int keyBatch = op.sharesKeys() ? b.i64(0) : row[0],
      keyHead = row[1] / sharing;
  auto takeGroup = [&](ArrayRef<Int> group) {
    SmallVector<HeadRow, 4> keys;
    for (const Int &entry : group) {
      keys.push_back({keyBatch, keyHead, getKey(entry)});
      if (!op.hasLists() || !b.prefetches)
        continue;
      // A list's keys lie far apart in a cache.
      constexpr int kDistance = 8;
      Int ahead = getKey(min(entry + kDistance, entries - 1));
      for (Value array : {op.k, op.v})
        prefetchRow(b, array, {keyBatch, keyHead, ahead, b.i64(0)},
                    b.dim(array, 3));
    }
    SmallVector<kernels::CappedScore, 0> scores;
    for (const Float &product :
         dot(q[3], heads, query, keys.size(), [&](size_t key, const Int &i) {
           return read(op.k, keys[key], i);
         }))
      scores.emplace_back(product * scale, op.softcap);
    body(keys, scores);
  };
  forEachGroup(b, {blocks.begin * op.block, blocks.end * op.block}, counts,
               takeGroup);
}

} // namespace mlir::pluck
