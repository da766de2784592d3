//===- ListBlock.h - A block's part of a list -----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_ATTENTION_LISTBLOCK_H
#define PLUCK_LIB_KERNELS_ATTENTION_LISTBLOCK_H

#include "Kernels/Attention/Lists.h"
#include "Kernels/Primitives/OnlineSoftmax.h"

namespace mlir::pluck::kernels {

/// What the kernels on lists have in common. A warp has 16 heads, and one slice
/// of the result's columns.
class ListBlock {
public:
  /// The block has `heads` heads, which is a host value. The warp has those
  /// from `firstHead` on, and the `columns` of slice `slice`.
  ListBlock(Kernel &k, const ListPlan &plan, const Int &heads,
            const UInt &firstHead, const UInt &slice, int columns);

  /// The entries of the block's part.
  EntryRange getRange() const;
  /// Lists the keys that these entries name, in order, and gives their number.
  /// The whole block calls it. `counter` is a word of shared memory.
  UInt listKeys(const EntryRange &range, const Buffer &keys,
                const Buffer &counter) const;

  /// One of the warp's 16 rows, numbered across all heads.
  Int getRow(const UInt &inWarp) const {
    return (place.firstHead + getHeadInGroup(inWarp)) * k.arg(sweep.rows) +
           place.query;
  }
  Pred hasRow(const UInt &inWarp) const {
    return getHeadInGroup(inWarp) < k.arg(plan.groupHeads);
  }
  /// The warp's queries, in `count` columns from `first` on.
  FactorTile loadQueries(const UInt &first, int count) const;

  /// Takes in the scores of one of this lane's rows, and gives their weights.
  /// The first `left` slots of the tile have keys.
  SmallVector<Float> weigh(int half, ArrayRef<Float> scores, const UInt &left);
  CarriedTile getSums() {
    return {&softmax[0].getSums(), &softmax[1].getSums()};
  }
  OnlineSoftmax &getSoftmax(int half) { return softmax[half]; }
  const HeadReader &getReader() const { return reader; }
  /// Spares the registers that would hold the block's place until now.
  void findPlaceAgain() { place = findPlace(hideBlock(k)); }
  /// Writes the results if the list has one part, and else the part's state.
  void finish();

private:
  struct Place {
    /// The group's first head, numbered across the batch.
    Int firstHead;
    Int query, part;
    /// The block's first head in its group.
    Int inGroup;
  };
  Place findPlace(const UInt &block) const;
  Int getHeadInGroup(const UInt &inWarp) const {
    return place.inGroup + (firstHead + inWarp).to<Int>(64);
  }
  /// The columns of the result from the warp's first on. There may be none.
  Int getColumnsLeft() const {
    return Int(k.arg32(sweep.widths[1]) - firstColumn);
  }
  void writeResults(int half, const Int &number);
  void writeState(int half, const Int &number);

  Kernel &k;
  const ListPlan &plan;
  const Sweep &sweep;
  Int heads;
  Place place;
  HeadReader reader;
  UInt firstHead, firstColumn;
  OnlineSoftmax empty;
  std::array<OnlineSoftmax, 2> softmax = {empty, empty};
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_ATTENTION_LISTBLOCK_H
