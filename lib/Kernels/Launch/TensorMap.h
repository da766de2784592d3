//===- TensorMap.h - An array, described for TMA --------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_LAUNCH_TENSORMAP_H
#define PLUCK_LIB_KERNELS_LAUNCH_TENSORMAP_H

#include "Kernels/Launch/Kernel.h"

namespace mlir::pluck::kernels {

/// The 16-bit elements in the row of a box, which is what the swizzle spans.
inline constexpr int kPanelColumns = 64;

/// Describes an array of 16-bit floats, of rank 4 and with aligned rows, to the
/// unit that makes tensor copies. The generated C fills the map on its stack,
/// and a kernel takes it by value.
class TensorMap {
public:
  /// A box is `boxRows` rows of one matrix.
  TensorMap(Host &host, Value memref, int boxRows);

  /// A host value. There is none for a broadcast or a constant, and none inside
  /// another compiler.
  const Pred &exists() const { return isMade; }
  /// Starts to copy the box at a column, a row, a head and a batch. Columns
  /// past the array's end arrive as zeros. `mbarrier` counts the bytes.
  void startCopy(Kernel &k, const Buffer &to, ArrayRef<UInt> coordinates,
                 const Buffer &mbarrier) const;

private:
  Pred isMade;
  Value bytes;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_LAUNCH_TENSORMAP_H
