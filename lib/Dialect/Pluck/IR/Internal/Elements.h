//===- Elements.h - The form of a program's other ops ---------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An *element op* is a `linalg.generic` without inputs. Its body computes one
// element from `linalg.index`, and reads other tensors by `tensor.extract`.
// Fusing one is then inlining its body at an extract.
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_DIALECT_PLUCK_IR_INTERNAL_ELEMENTS_H
#define PLUCK_LIB_DIALECT_PLUCK_IR_INTERNAL_ELEMENTS_H

#include "Dialect/Pluck/IR/Internal/DispatchOps.h"
#include "Dialect/Pluck/IR/Internal/Marks.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::pluck {

/// The element op that makes `tensor`, or null.
inline linalg::GenericOp getElementOp(Value tensor) {
  auto op = tensor.getDefiningOp<linalg::GenericOp>();
  return op && marks::kElements.isOn(op) ? op : nullptr;
}

/// The extract that is all that `op` yields, or null. `op` may be null.
inline tensor::ExtractOp getMovedElement(linalg::GenericOp op) {
  return op ? op.getBody()
                  ->getTerminator()
                  ->getOperand(0)
                  .getDefiningOp<tensor::ExtractOp>()
            : nullptr;
}

/// The buffer that `memref` is a view of.
Value skipViews(Value memref);

/// `buffer` as a dense memref of another shape.
Value reshapeBuffer(OpBuilder &builder, Location loc, Value buffer,
                    MemRefType type, ArrayRef<OpFoldResult> sizes);

bool hasReduction(linalg::GenericOp op);
/// Whether `loop` combines terms in any order, by an op with a neutral element.
bool isAnyOrderReduction(scf::ForOp loop);

/// `value` without the casts to i64 or `index` that keep its number.
Value skipIndexCasts(Value value);
/// Whether `indices` are the first `rank` indices of `op`, in order. Zeros may
/// be among them, and an index whose size is 1 may be left out. Gives the
/// dimension of `op` for each, or -1 for a zero.
std::optional<SmallVector<int64_t>>
matchOwnIndices(linalg::GenericOp op, int64_t rank, ValueRange indices);
/// The ops of the body that depend on the index of `dimension`.
DenseSet<Operation *> findDependents(linalg::GenericOp op, int64_t dimension);

/// The one op of `block`, if it combines the block's two arguments in any order
/// and has a neutral element. Else null.
Operation *getPlainCombiner(Block &block);

/// The number that changes nothing that it is combined with, not even a zero's
/// sign.
TypedAttr getNeutral(Operation *combiner);

/// The loops of a product. An operand need not have every batch loop.
struct ProductLoops {
  /// Nothing unless `op` has the loops of a product of matrices.
  static std::optional<ProductLoops> of(linalg::LinalgOp op);

  unsigned m, n, k;
  SmallVector<unsigned> batch;
};

/// Whether the two factors and the destination of `op` have types that the
/// targets' products take.
bool multipliesFloats(linalg::LinalgOp op);

/// Clones an element op's body for the element at `indices`, and gives that
/// element. `keepsShape` says that those are the own indices of an op of the
/// same sizes.
Value inlineElement(OpBuilder &builder, linalg::GenericOp op,
                    ValueRange indices, bool keepsShape);

/// Makes an op on f16 or bf16 compute in f32 and round its result, so that all
/// targets agree. Canonicalization undoes this for conversions from integers,
/// so each target repeats it.
void widenHalves(Operation *op);

/// On a module after `--pluck-pool-constants`, the globals that hold the bytes
/// of the constants in the generated files, and those of the weights' file.
inline constexpr StringLiteral kConstantsPool = "pluck_constants";
inline constexpr StringLiteral kWeightsPool = "pluck_weights";
inline bool isPool(StringRef global) {
  return global == kConstantsPool || global == kWeightsPool;
}
/// The most bytes of a constant that is never among the weights.
inline constexpr int64_t kSmallConstantBytes = 4096;

/// Whether a compiled program can hold a tensor of `type`.
inline bool isDeviceTensor(Type type) {
  return isPlainTensor(type) &&
         isStorable(cast<ShapedType>(type).getElementType());
}

/// Whether the generated C can hold a value of `type`, and compute `op`.
bool isHostScalar(Type type);
bool isHostArithmetic(Operation *op);
/// Whether `op` is arith or math that an element's computation can hold.
bool isDeviceArithmetic(Operation *op);

} // namespace mlir::pluck

#endif // PLUCK_LIB_DIALECT_PLUCK_IR_INTERNAL_ELEMENTS_H
