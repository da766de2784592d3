//===- Sweep.h - One pass over a pattern ----------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Every attention kernel goes through the rows of a CSR pattern. These are its
// *own* rows, and the rows that their entries name are the *other* rows.
// Attention and dq own the queries. The sweep for dk and dv owns the keys, and
// goes through the transposed pattern.
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_ATTENTION_SWEEP_H
#define PLUCK_LIB_KERNELS_ATTENTION_SWEEP_H

#include "Dialect/Pluck/IR/AttentionOperands.h"
#include "Kernels/Launch/Kernel.h"

namespace mlir::pluck::kernels {

/// The two arrays of one side: q and d_out, or k and v. The first is D wide and
/// the second Dv.
using ArrayPair = std::array<Value, 2>;

/// A sweep, in host values.
struct Sweep {
  /// The sweep that owns the queries.
  static Sweep overQueries(Host &host, const AttentionOperands &op);

  Int getHeads() const { return batches * headsPerBatch; }
  Int getPatterns() const { return patternBatches * patternHeads; }
  /// The rows of one pattern, which are blocks of own rows with `block`.
  Int getPatternRows() const { return ceilDiv(rows, op.block); }
  bool hasKnownSizes() const {
    return (rows * entries * getHeads()).known().has_value();
  }
  /// The elements between neighbouring other rows of `array`.
  Int getOtherStride(Host &host, int array) const;
  /// Calls `body` in a branch for each of `common` that both widths may be,
  /// where it knows them, and in a last one as they are.
  void chooseWidth(Host &host, ArrayRef<int> common,
                   function_ref<void(const Sweep &)> body) const;
  bool isGradient() const { return static_cast<bool>(statistics); }
  /// The heads that share both a pattern and their other rows.
  Int getHeadsWithSameEntries() const {
    return isTransposed ? sharing.like(1)
                        : max(min(sharing, getHeadsInPattern()), 1);
  }
  Int getHeadsInPattern() const { return headsPerBatch / max(patternHeads, 1); }
  /// Whether `key_padding_mask` depends on the other row, as it does for a key
  /// of a pool.
  bool padsByOther() const {
    return isTransposed && op.keyPaddingMask && op.sharesKeys();
  }

  AttentionOperands op;
  bool isTransposed = false;

  /// Laid out as the op's, with `entries` columns for each pattern. Lists
  /// have no offsets.
  Value offsets, columns;
  Int entries;
  /// Each is 1 where all share the pattern.
  Int patternBatches, patternHeads;

  /// The sizes of the own side.
  Int batches, headsPerBatch, rows;
  /// The rows in a head of the other side.
  Int positions;
  /// H / Hk.
  Int sharing;
  /// A key head meets several query heads, and in a pool those of every batch.
  /// Their own patterns are merged into one, whose columns number the rows of a
  /// span of `merged` heads. Where they share one, the sweep `repeats` it for
  /// each: for `headRepeats` heads of one batch, and then of the next.
  Int merged, repeats, headRepeats;
  std::array<Int, 2> widths;

  /// Attention has no second own array.
  ArrayPair own, other;
  /// Out and lse, dq alone, or dk and dv.
  ArrayPair results;
  /// For gradients, two numbers for each query: `lse`, and
  /// `dot(out, d_out) - lse_grad`. Both allow for a sink.
  Value statistics;
};

/// What an entry names.
struct OtherRow {
  Pred exists;
  /// Its number among the merged heads' rows, and in its own head.
  Int row, position;
};

/// Reads one pattern inside a kernel. Entries are numbered in 64 bits, and rows
/// in the type given.
class PatternReader {
public:
  PatternReader(Kernel &k, const Sweep &sweep, const Int &pattern,
                Type rowType);

  /// An offset, clamped.
  Int getOffset(const Int &patternRow) const;
  /// Reports faulty offsets. `end` is never below `begin`.
  EntryRange getRange(const Int &patternRow) const;

  /// The group of `groupRows` pattern rows in which bisection finds `entry`.
  Int findGroup(const Int &entry, int groupRows) const;
  /// Whether it finds all of a range that has entries in `group`. Even where
  /// offsets decrease, no entry is in two groups for which this holds.
  Pred isSoleOwner(const Int &group, int groupRows,
                   const EntryRange &range) const;

  /// The column as it is stored, or -1 where it is not `wanted`.
  UInt loadColumn(const Int &entry, const Pred &wanted) const;
  /// The column, or -1 if it is padding or a fault, which is reported.
  Int checkColumn(const UInt &stored, const Int &entry) const;
  /// Row `inBlock` of those that a checked column names.
  OtherRow decode(const Int &column, const Int &inBlock) const;

  /// Whether `causal` lets these two rows meet.
  Pred isInOrder(const Int &own, const Int &position) const;
  /// The same for `attn_mask`. Both rows must exist.
  Pred isUnmasked(const Int &own, const Int &position) const;
  /// Whether `other` exists, and passes both of those.
  Pred meets(const Int &own, const OtherRow &other) const;

protected:
  Int narrow(const Int &hostValue) const {
    return k.arg(hostValue).to(rowType);
  }

  Kernel &k;
  const Sweep &sweep;

private:
  Int getListLength() const { return k.getHost().dim(sweep.columns, 3); }

  Int pattern;
  Type rowType;
  Buffer offsets;
};

/// The same for one own head, numbered across the batch.
class HeadReader : public PatternReader {
public:
  HeadReader(Kernel &k, const Sweep &sweep, const Int &head, Type rowType);

  static Int getPattern(Kernel &k, const Sweep &sweep, const Int &head);

  /// The number of an own row, across all heads.
  Int getOwnRow(const Int &own) const {
    return head * k.arg(sweep.rows) + own.to(64);
  }
  /// The head of a query's keys, numbered across the batch.
  Int getKeyHead() const;
  /// The other row that column 0 names, numbered across all heads.
  Int getFirstOtherRow(const Int &repeat) const;

  /// Whether a row `exists` and passes `key_padding_mask`.
  Pred keepsOwn(const Int &own, const Pred &exists) const {
    return sweep.isTransposed && !sweep.padsByOther()
               ? keepsKey(getBatch(), own, exists)
               : exists;
  }
  Pred keepsOther(const Int &position, const Pred &exists) const {
    return sweep.isTransposed ? exists : keepsKey(getBatch(), position, exists);
  }
  /// The same if the sweep `padsByOther`. `other` is numbered across all heads.
  Pred keepsPair(const Int &own, const Int &other, const Pred &exists) const;

private:
  Int getBatch() const {
    return Int(k.divide(UInt(head), sweep.headsPerBatch).quotient);
  }
  Pred keepsKey(const Int &batch, const Int &key, const Pred &exists) const;

  Int head;
};

/// Reports the additive entries of the sweep's masks. The `threads` threads of
/// one launch share the work. They read each float mask whole, because such
/// entries often lie just where the pattern or `causal` has no key.
void checkMasks(Kernel &k, const Sweep &sweep, const Int &threads);
/// The threads that `checkMasks` can keep busy.
Int countMaskThreads(Host &host, const Sweep &sweep);

/// The sink of a query that is numbered across all heads, if there are sinks.
std::optional<Float> loadSink(Kernel &k, const AttentionOperands &op,
                              const Int &query);

/// The block's number, in a form from which the compilers compute everything
/// anew.
UInt hideBlock(Kernel &k);

/// The factor on the scores, times `factor`.
Float getScale(Kernel &k, const Sweep &sweep, double factor = 1);

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_ATTENTION_SWEEP_H
