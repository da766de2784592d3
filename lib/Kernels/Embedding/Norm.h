//===- Norm.h - The p-norm of a row, and its limit ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_EMBEDDING_NORM_H
#define PLUCK_LIB_KERNELS_EMBEDDING_NORM_H

#include "Kernels/Builder/Builder.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

namespace mlir::pluck::kernels {

/// Renorm's arithmetic, for kernels and the linalg lowering alike.
struct NormLimit {
  /// `op` is `pluck.embedding_renorm` or its adaptor.
  template <typename OpTy>
  static NormLimit of(OpTy op) {
    return {op.getMaxNormAttr().getValueAsDouble(),
            op.getNormTypeAttr() ? op.getNormTypeAttr().getValueAsDouble() : 2};
  }

  /// An element's part in the norm. Parts start at 0.
  Float getPart(const Float &x) const {
    if (p == 2)
      return x * x;
    Float size = x.builder().apply<math::AbsFOp>(x);
    return p == 1 || std::isinf(p) ? size : raise(size, p);
  }
  Float combine(const Float &a, const Float &b) const {
    return std::isinf(p) ? maximum(a, b) : a + b;
  }

  /// Runs `scale` with the row's factor, if its norm is above the limit.
  void whenAbove(const Float &parts,
                 function_ref<void(const Float &)> scale) const {
    Builder &b = parts.builder();
    Float norm = parts;
    if (p != 1 && !std::isinf(p))
      norm = p == 2 ? b.apply<math::SqrtOp>(parts) : raise(parts, 1 / p);
    Float limit = b.real(norm.type(), maxNorm);
    b.when(norm > limit,
           [&] { scale(limit / (norm + b.real(norm.type(), 1e-7))); });
  }

  double maxNorm, p;

private:
  static Float raise(const Float &x, double power) {
    return x.builder().apply<math::PowFOp>(x,
                                           x.builder().real(x.type(), power));
  }
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_EMBEDDING_NORM_H
