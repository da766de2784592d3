//===- Bags.h - Ids and their bags, in kernels ----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_EMBEDDING_BAGS_H
#define PLUCK_LIB_KERNELS_EMBEDDING_BAGS_H

#include "Builder/Rules/IdRule.h"
#include "Dialect/Pluck/IR/Internal/TableOps.h"
#include "Kernels/Embedding/Segments/SegmentedSum.h"
#include "Kernels/Primitives/StableSort.h"

namespace mlir::pluck::kernels {

/// An op's ids, numbered by their *position* in all of `ids`. As segments, they
/// are its bags. The members of a batch may differ in their clauses and their
/// index types, and the kernel then chooses at run time.
class Bags final : public Segments {
public:
  explicit Bags(Host &host);

  /// The row that an id names, or -1. A fault is reported.
  Int readRow(Kernel &k, const Int &position) const;
  /// The same, but -1 outside of all bags.
  Int readRowInBag(Kernel &k, const Int &position) const;
  /// The row that the gradient of an id changes. Only a step's is another.
  Int readTargetRow(Kernel &k, const Int &position) const;
  Int findBag(Kernel &k, const Int &position) const {
    return findSegment(k, position, {k.i64(0), k.arg(segments)});
  }
  Float readWeight(Kernel &k, const Int &position) const;
  Int findSegment(Kernel &k, const Int &entry,
                  const EntryRange &among) const override;
  SegmentEntry readEntry(Kernel &k, const Int &entry) const override;
  Pred isEmpty(Kernel &k, const Int &segment) const override;
  /// Also reports a faulty offset.
  UInt check(Kernel &k, const Int &i) const override;
  EntryRange getRange(Kernel &k, const Int &segment) const override;

  BagOperands op;
  /// Host values: all ids, the id of row 0, and the table's rows.
  Int ids, firstId, tableRows;
  /// The bound of `readTargetRow`.
  Int targetRows;
  Pred isMean, scalesByFrequency;

private:
  Int loadOffset(Kernel &k, const Int &i) const;
  Int readOffset(Kernel &k, const Int &i) const {
    return clamp(loadOffset(k, i), 0, k.arg(ids));
  }

  // Host values.
  Pred hasWideIds, hasWideOffsets, hasWeights, isShard, updatesShard;
  Int firstTarget;
  std::optional<Int> paddingId;
};

/// The positions of an op's ids, sorted by row. Those that are left out come
/// last. As segments, they are the rows of the table.
class SortedIds : public Segments {
public:
  /// Takes the workspace, and launches the sort.
  SortedIds(Host &host, const Bags &bags);

  /// The row of the i-th sorted id, or -1.
  Int getRow(Kernel &k, const Int &i) const;
  Int getPosition(Kernel &k, const Int &i) const { return sort.getValue(k, i); }
  /// The same row if it differs from that of id `i + step`, else -1.
  Int getRowAtEdge(Kernel &k, const Int &i, int step) const;

  Int findSegment(Kernel &k, const Int &entry,
                  const EntryRange &) const override {
    return getRow(k, entry);
  }
  /// The entry's row is its bag.
  SegmentEntry readEntry(Kernel &k, const Int &entry) const override;
  Pred isEmpty(Kernel &k, const Int &segment) const override;

protected:
  const Bags &bags;

private:
  StableSort sort;
};

/// The kernels that reduce bags, and those of their two gradients. Each fills
/// the outputs of the host's dispatches.
void emitBags(Host &host, const Policy &policy, StringRef name,
              DispatchOp dispatch);
void emitTableGradient(Host &host, DispatchOp dispatch);
void emitWeightsGradient(Host &host);
/// The same sums as for the table's gradient, which change the table.
void emitStep(Host &host, StringRef name);

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_EMBEDDING_BAGS_H
