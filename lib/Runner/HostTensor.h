//===- HostTensor.h - Tensors in the host's memory ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_RUNNER_HOSTTENSOR_H
#define PLUCK_LIB_RUNNER_HOSTTENSOR_H

#include "mlir/IR/BuiltinTypes.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::pluck {

/// A box in a tensor. It may reach past the tensor's end.
struct Box {
  /// Calls `visit` with each run that the box shares with the elements from
  /// `begin` to `end` of a tensor of `shape`: its position there, its position
  /// in the box, and its length.
  void forEachRun(ArrayRef<int64_t> shape, int64_t begin, int64_t end,
                  function_ref<void(int64_t, int64_t, int64_t)> visit) const;

  SmallVector<int64_t> starts, sizes;
};

/// Dense, row-major and little-endian. A scalar has rank 0.
struct HostTensor {
  /// Fails if there is not the memory for it.
  static llvm::Expected<HostTensor> allocate(Type element,
                                             ArrayRef<int64_t> shape);

  size_t getElementBytes() const;
  size_t getElementCount() const {
    return data->getBufferSize() / getElementBytes();
  }
  APInt getBits(size_t i) const;
  void setBits(size_t i, const APInt &bits);

  Type element;
  SmallVector<int64_t> shape;
  std::unique_ptr<llvm::WritableMemoryBuffer> data;
  /// Whether its file called it raw bytes. `element` is then an unsigned
  /// integer.
  bool isVoid = false;
  /// The shape of the tensor that it is a block of, or else its own.
  SmallVector<int64_t> wholeShape;
};

/// The bytes of a tensor, or nothing if they overflow.
std::optional<int64_t> getByteCount(ArrayRef<int64_t> shape,
                                    size_t elementBytes);

/// Gives a file's tensor the type that a program wants. Without `allowsCast`,
/// only the same bits will do. With it floats are rounded, and an integer must
/// be exact.
llvm::Expected<HostTensor> convertTo(HostTensor tensor, Type element,
                                     bool allowsCast);

/// A scalar from the command line.
llvm::Expected<HostTensor> parseScalar(StringRef text, Type type);

/// Prints as NumPy does: past 1000 elements, only 3 at each end of a dimension.
void print(raw_ostream &os, const HostTensor &tensor);

} // namespace mlir::pluck

#endif // PLUCK_LIB_RUNNER_HOSTTENSOR_H
