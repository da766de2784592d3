//===- RadixSort.h - A stable sort by bytes -------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_CONVERSION_PLUCKTOLINALG_RADIXSORT_H
#define PLUCK_LIB_CONVERSION_PLUCKTOLINALG_RADIXSORT_H

#include "Builder/TensorBuilder.h"

namespace mlir::pluck {

/// Sorts the numbers below `count` by their keys, which have `bits` bits,
/// and keeps ties in order. `order` has room for twice as many. Gives where the
/// sorted numbers start in it: at 0 or at `count`.
Int radixSort(TensorBuilder &b, Var<Tensor> &order, const Int &count,
              const Int &bits, int digitBits,
              function_ref<Int(const Int &)> keyOf);

} // namespace mlir::pluck

#endif // PLUCK_LIB_CONVERSION_PLUCKTOLINALG_RADIXSORT_H
