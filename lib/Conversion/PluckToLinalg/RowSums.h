//===- RowSums.h - Sums of gathered rows ----------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Inner loops run along a row, over several entries at once, so that LLVM can
// vectorize them and the loads of several rows overlap.
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_CONVERSION_PLUCKTOLINALG_ROWSUMS_H
#define PLUCK_LIB_CONVERSION_PLUCKTOLINALG_ROWSUMS_H

#include "Builder/TensorBuilder.h"

namespace mlir::pluck {

using kernels::EntryRange;

/// The elements that a thread may keep on its stack.
inline constexpr int64_t kLocalElements = 1024;

/// Goes in order through the entries of `range` that count, in groups of 4
/// where it can.
void forEachGroup(TensorBuilder &b, const EntryRange &range,
                  function_ref<Pred(const Int &)> counts,
                  function_ref<void(ArrayRef<Int>)> body);

/// Prefetches up to 1 KiB of `columns` elements from `first` on, which may lie
/// outside the tensor. Only if `b.prefetches`.
void prefetchRow(TensorBuilder &b, Value tensor, ArrayRef<Int> first,
                 const Int &columns);

/// `x * y`, which may be fused into the sum that takes it, as the kernels do.
/// It then neither rounds nor overflows on its own.
Float multiplyForSum(const Float &x, const Float &y);

/// `sum + x * y`, which may be fused and added in any order.
Float addProduct(const Float &sum, const Float &x, const Float &y);

struct RowSums {
  function_ref<EntryRange(const Int &row)> getRange;
  function_ref<Pred(const Int &entry)> counts;
  function_ref<Float(const Int &entry, const Int &column)> getTerm;
  /// Whether it takes the largest term, or divides the sum by the number of
  /// terms.
  BagMode mode;
  /// If it is given, it is called before some columns of an entry are read,
  /// with the end of its range.
  function_ref<void(const Int &entry, const Int &end, const Int &first,
                    const Int &columns)>
      prepare;
  /// If it is given, it is called for each row in which some entry did not
  /// count.
  function_ref<void(const EntryRange &)> afterSkips;

  /// Fills the matrix `result`. A row without terms is zero.
  Tensor build(TensorBuilder &b, const Tensor &result) const;
};

} // namespace mlir::pluck

#endif // PLUCK_LIB_CONVERSION_PLUCKTOLINALG_ROWSUMS_H
