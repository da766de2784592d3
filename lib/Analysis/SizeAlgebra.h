//===- SizeAlgebra.h - Proves sizes equal ---------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An export with dynamic sizes computes one size again and again, in new ways:
// `(2 * n) / 2`, or `n < 0 ? inferred : n`. Here they all become `n`.
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_ANALYSIS_SIZEALGEBRA_H
#define PLUCK_LIB_ANALYSIS_SIZEALGEBRA_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

#include <map>

namespace mlir::pluck {

/// A sum of products of unknowns: for each sorted list of them, its factor.
using Polynomial = std::map<std::vector<unsigned>, int64_t>;

/// Gives two numbers the same polynomial only if they are equal in every call
/// that passes its checks. It remembers values, so none may be erased while it
/// is in use.
class SizeAlgebra {
public:
  static Polynomial ofNumber(int64_t number);
  static std::optional<int64_t> getNumber(const Polynomial &polynomial);

  /// An integer of any type. True is 1.
  Polynomial of(OpFoldResult number);
  Polynomial ofDim(Value tensor, int64_t dimension);
  /// The index of a loop inside the body of `op`, and that loop's size.
  Polynomial ofIndex(linalg::LinalgOp op, unsigned loop);
  Polynomial ofLoopSize(linalg::LinalgOp op, unsigned loop);
  /// `lhs + factor * rhs`.
  Polynomial add(Polynomial lhs, const Polynomial &rhs, int64_t factor = 1);
  Polynomial multiply(const Polynomial &lhs, const Polynomial &rhs);

private:
  using Key = std::pair<std::vector<const void *>, std::vector<Polynomial>>;

  Polynomial getUnknown(const Key &key, bool isSize = false);
  bool isNeverNegative(const Polynomial &polynomial) const;
  std::optional<bool> isAtLeast(const Polynomial &lhs, const Polynomial &rhs);
  std::optional<Polynomial> divide(const Polynomial &lhs,
                                   const Polynomial &rhs) const;
  std::optional<Polynomial> evaluate(AffineExpr expr, ValueRange operands,
                                     unsigned dims);
  std::optional<Polynomial> evaluate(Operation *op);
  std::optional<Polynomial> evaluateDim(OpResult tensor, int64_t dimension);

  std::map<Key, unsigned> unknowns;
  /// For each unknown, whether it is a tensor's size.
  std::vector<bool> sizes;
  /// A scalar has the dimension -1.
  DenseMap<std::pair<Value, int64_t>, Polynomial> known;
  unsigned depth = 0;
};

} // namespace mlir::pluck

#endif // PLUCK_LIB_ANALYSIS_SIZEALGEBRA_H
