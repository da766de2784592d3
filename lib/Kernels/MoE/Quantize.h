//===- Quantize.h - A dispatch's copies in fp8 ----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_MOE_QUANTIZE_H
#define PLUCK_LIB_KERNELS_MOE_QUANTIZE_H

#include "Dialect/Pluck/IR/Internal/DispatchOps.h"
#include "Kernels/Launch/Kernel.h"

namespace mlir::pluck::kernels {

/// How the tokens of a quantizing dispatch are dealt out to warps, in host
/// values.
class QuantizedCopy {
public:
  QuantizedCopy(Host &host, DispatchOp dispatch);

  Int getBlocks() const;
  /// The warp writes its piece of a token to each of the token's rows.
  /// `getSlot` gives the row of a choice, or -1.
  void emit(Kernel &k, function_ref<Int(const Int &)> getSlot) const;

private:
  class Piece;

  Host &host;
  Value tokens, rows, scales;
  int64_t group;
  int loads, unitElements;
  Int width, copies;
  /// Whether a lane can load 16 bytes at once. If not, it loads one element.
  Pred isAligned;
  /// Of a token.
  Int pieces;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_MOE_QUANTIZE_H
