//===- AttentionPattern.h - The keys and scores of a query ----------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_CONVERSION_PLUCKTOLINALG_ATTENTIONPATTERN_H
#define PLUCK_LIB_CONVERSION_PLUCKTOLINALG_ATTENTIONPATTERN_H

#include "Builder/Rules/AdditiveMask.h"
#include "Builder/Rules/AttentionScores.h"
#include "Conversion/PluckToLinalg/RowSums.h"

namespace mlir::pluck {

/// A batch, a head, and a query or a key.
using HeadRow = std::array<Int, 3>;

/// What attention and its gradient share. Its constructor reports the faults.
class AttentionPattern {
public:
  AttentionPattern(TensorBuilder &b, const AttentionOperands &op);

  Float read(Value tensor, const HeadRow &row, const Int &column) {
    return b.readFloat(tensor, {row[0], row[1], row[2], column});
  }
  /// The number of one of several rows, and a column of it.
  using Element = function_ref<Float(size_t, const Int &)>;
  /// The dot product of each of `rows` rows with each of `others` rows.
  SmallVector<Float> dot(const Int &width, size_t rows, Element lhs,
                         size_t others, Element rhs);

  /// Calls `body` with a few of the keys that a query keeps, and with their
  /// scores for each of `heads` heads that share those keys.
  void forEachKeys(
      const HeadRow &row, size_t heads, Element query,
      function_ref<void(ArrayRef<HeadRow>, ArrayRef<kernels::CappedScore>)>
          body);

  TensorBuilder &b;
  AttentionOperands op;
  Type element, sumType;
  SmallVector<Int> q, k;
  Int valueWidth;
  /// The heads that share a key head, and those that share a pattern.
  Int sharing, headsInPattern;
  Float scale;

private:
  /// The indices in `offsets` or `columns` of a position in a pattern. Each
  /// `patternRow` is numbered as in those.
  static SmallVector<Int> inPattern(ArrayRef<Int> patternRow,
                                    const Int &position) {
    return {patternRow[0], patternRow[1], position};
  }
  Int readColumn(ArrayRef<Int> patternRow, const Int &entry);
  EntryRange getEntries(ArrayRef<Int> patternRow);
  void checkRow(ArrayRef<Int> patternRow);
  void checkMask(const kernels::AdditiveMask &rule);
  Pred isKept(ArrayRef<Int> row, const Int &column, const Int &key);

  /// The last size of `columns`.
  Int entries;
};

} // namespace mlir::pluck

#endif // PLUCK_LIB_CONVERSION_PLUCKTOLINALG_ATTENTIONPATTERN_H
