//===- Ids.h - Ids and their bags, on tensors -----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_CONVERSION_PLUCKTOLINALG_IDS_H
#define PLUCK_LIB_CONVERSION_PLUCKTOLINALG_IDS_H

#include "Builder/Rules/IdRule.h"
#include "Builder/TensorBuilder.h"

namespace mlir::pluck {

using kernels::EntryRange;

/// An op's ids, numbered by their *position* in all of `ids`.
class Ids {
public:
  Int read(const Int &position) const { return b.readIndex(flatIds, position); }
  /// Checks the offsets and perhaps all ids, if faults are reported.
  Ids(TensorBuilder &b, const BagOperands &operands, bool checksIds = true);
  Ids(const Ids &) = delete;

  /// The row that an id names, or -1.
  Int readRow(const Int &position) const { return rule.getRow(read(position)); }
  /// The same, but -1 outside of all bags.
  Int readRowInBag(const Int &position) const;
  /// The row that the gradient of an id changes. Only a step's is another.
  Int readTargetRow(const Int &position) const;
  void check(const EntryRange &range) const;
  /// Starts to load these columns of a later id's row. Random rows would
  /// otherwise each wait for memory in turn. `end` is past `position`, and
  /// within the ids.
  void prefetchAfter(const Int &position, const Int &end, const Int &first,
                     const Int &columns) const;
  EntryRange getRange(const Int &bag) const;
  Int findBag(const Int &position) const;
  /// `x` times the weight at `position`.
  Float weigh(const Int &position, const Float &x) const;

  TensorBuilder &b;
  BagOperands op;
  kernels::IdRule rule;
  Int count, bags;
  /// The bound of `readTargetRow`.
  Int targetRows;

private:
  Int readOffset(const Int &i) const {
    return clamp(b.readIndex(op.offsets, i), 0, count);
  }

  kernels::IdRule getUpdateRule() const {
    return {update, update.offset ? b.size(update.offset) : b.i64(0),
            targetRows};
  }

  BagOperands update;
  /// Without offsets, the ids in each bag.
  Int bagSize;
  Value flatIds, flatWeights;
};

/// The positions of an op's ids, sorted by row. Those that are left out come
/// last.
class SortedIds {
public:
  explicit SortedIds(const Ids &ids);

  Int getPosition(const Int &i) const { return b.readIndex(order, first + i); }
  /// The row of the i-th sorted id, or the table's size.
  Int getRow(const Int &i) const { return b.readIndex(keys, getPosition(i)); }
  /// The ids whose row is below `row`.
  Int countBelow(const Int &row) const;
  /// That number for each row, and for the table's size.
  Value findStarts() const;
  /// Goes through the distinct rows in order, with the sorted ids of each.
  void
  forEachRun(function_ref<void(const Int &, const EntryRange &)> body) const {
    forEachRun({b.i64(0), countBelow(ids.targetRows)}, body);
  }
  /// The same for a range of the sorted ids, which cuts no run.
  void
  forEachRun(const EntryRange &range,
             function_ref<void(const Int &, const EntryRange &)> body) const;

private:
  TensorBuilder &b;
  const Ids &ids;
  Value keys, order;
  /// Where the sorted half of `order` starts.
  Int first;
};

} // namespace mlir::pluck

#endif // PLUCK_LIB_CONVERSION_PLUCKTOLINALG_IDS_H
