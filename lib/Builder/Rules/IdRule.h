//===- IdRule.h - Which row an id names -----------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_BUILDER_RULES_IDRULE_H
#define PLUCK_LIB_BUILDER_RULES_IDRULE_H

#include "Builder/Builder.h"
#include "Dialect/Pluck/IR/BagOperands.h"

namespace mlir::pluck::kernels {

/// An op's rules for its ids and offsets, for kernels and the linalg lowering
/// alike.
struct IdRule {
  Pred isInside(const Int &id) const {
    Pred isBelowEnd = UInt(id - first) < UInt(rows);
    return first.known() == 0 ? isBelowEnd : (id >= first) & isBelowEnd;
  }

  Pred namesRow(const Int &id) const {
    Pred counts = isInside(id);
    if (op.paddingIdx)
      counts &= id != *op.paddingIdx;
    if (op.skipsMinusOne)
      counts &= id != -1;
    return counts;
  }

  /// -1 for an id that is left out.
  Int getRow(const Int &id) const {
    return select(namesRow(id), id - first, -1);
  }

  Pred isFault(const Int &id) const {
    if (op.offset)
      return id.builder().boolean(false);
    return op.skipsMinusOne ? (id != -1) & !isInside(id) : !isInside(id);
  }

  /// Whether `offset`, which is number `i` and follows `previous`, is a fault.
  /// There are `bags` bags of `ids` ids in all.
  static Pred isBadOffset(const Int &i, const Int &previous, const Int &offset,
                          const Int &bags, const Int &ids) {
    return select(i == 0, offset != 0, offset < previous) |
           select(i == bags, offset != ids, offset > ids);
  }

  /// The rule by which a step's update takes the rows of its gradient as ids.
  static BagOperands getUpdateClauses(const BagOperands &step) {
    BagOperands update;
    update.offset = step.update.offset;
    update.skipsMinusOne = true;
    return update;
  }

  const BagOperands &op;
  /// The id of row 0, and the table's rows.
  Int first, rows;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_BUILDER_RULES_IDRULE_H
