//===- GradientTerms.h - What each id adds to its row's gradient ----------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_CONVERSION_PLUCKTOLINALG_GRADIENTTERMS_H
#define PLUCK_LIB_CONVERSION_PLUCKTOLINALG_GRADIENTTERMS_H

#include "Conversion/PluckToLinalg/Ids.h"

namespace mlir::pluck {

class GradientTerms {
public:
  GradientTerms(const Ids &ids, const SortedIds &sorted);

  /// A column of the i-th sorted id's term.
  Float get(const Int &i, const Int &column) const;
  /// Starts to load that term, unless it is a bag's, which many ids share.
  void prefetch(const Int &i) const;

private:
  TensorBuilder &b;
  const Ids &ids;
  const SortedIds &sorted;
  /// `bags` has each position's bag, if there are offsets.
  Value grad, counts, winners, bags;
};

} // namespace mlir::pluck

#endif // PLUCK_LIB_CONVERSION_PLUCKTOLINALG_GRADIENTTERMS_H
