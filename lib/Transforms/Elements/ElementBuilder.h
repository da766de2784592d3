//===- ElementBuilder.h - Builds element ops ------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_TRANSFORMS_ELEMENTS_ELEMENTBUILDER_H
#define PLUCK_LIB_TRANSFORMS_ELEMENTS_ELEMENTBUILDER_H

#include "Builder/TensorBuilder.h"
#include "Dialect/Pluck/IR/Internal/Elements.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::pluck {

/// Builds what replaces one op of linalg, tensor, arith or math. Sizes and
/// indices are i64.
class ElementBuilder : public TensorBuilder {
public:
  explicit ElementBuilder(Operation *op)
      : TensorBuilder(op, /*reportFaults=*/false), subject(op->getName()) {}

  /// An element op.
  Value elements(Type type, ArrayRef<Int> sizes,
                 function_ref<Value(ArrayRef<Int>)> elementAt);
  /// Reads a tensor of the element op's own sizes, at its own indices.
  Value readAligned(Value tensor, ArrayRef<Int> indices);
  /// Out of range, this is zero and a fault.
  Value readGuarded(Value tensor, ArrayRef<Int> indices, ArrayRef<Int> sizes);
  /// `substitute`, as the result of a fault.
  Value fault(Value substitute, const Int &position, const Int &value);
  /// The same for a fault of this op: `operand` breaks `rule`.
  Value fault(Value substitute, const Int &position, const Int &value,
              StringRef operand, StringRef rule);
  Value zero(Type element);
  Value choose(const Pred &condition, function_ref<Value()> then,
               function_ref<Value()> otherwise, Type element);

  /// Combines `termAt` each of `[0, count)` with `initial`. The combiner is an
  /// arith op that has a neutral element.
  Value reduce(OperationName combiner, Value initial, const Int &count,
               bool isContiguous, function_ref<Value(const Int &)> termAt);
  /// Takes `initial` through `step` for each of `[0, count)`, in order.
  Value fold(Value initial, const Int &count,
             function_ref<Value(const Int &, Value)> step);
  /// The indices of element number `flat` in a tensor of `sizes`.
  SmallVector<Int> unflatten(const Int &flat, ArrayRef<Int> sizes);
  Int multiply(ArrayRef<Int> sizes);
  SmallVector<Int> getDenseStrides(ArrayRef<Int> sizes) {
    return llvm::map_to_vector(llvm::seq(sizes.size()), [&](size_t i) {
      return multiply(sizes.drop_front(i + 1));
    });
  }

  /// The host refuses a call unless `holds`. `{0}` and `{1}` stand for the two
  /// numbers.
  void require(const Pred &holds, const Twine &rule, const Int &found,
               const Int &expected);
  void requireEqual(const Twine &what, const Int &found, const Int &expected) {
    require(found == expected, what + " to be {1}, but found {0}", found,
            expected);
  }

  /// The op that those errors name.
  OperationName subject;
};

/// Removes the flags that would let a result be undefined, or vary with fusion.
void dropPermissions(Operation *holder);

/// Gives an op of arith or math on scalars one defined result on every target.
/// Leaves any other op.
void settleOp(Operation *op, bool isOnHost);

/// The same for each op that `holder` runs on the device. Every target then
/// also rounds at the same places.
void settleArithmetic(Operation *holder);

/// Undoes what exporters spell out: reads become operands where their range is
/// known, copies go, and products take in their factors' transposes.
void simplifyLinalg(func::FuncOp function, bool keepProducts);

/// The op of the host's code that holds `op`, which may be `op` itself.
Operation *findHostOp(Operation *op);

/// Knows which scalars only a kernel can compute.
class DeviceScalars {
public:
  bool contains(Value scalar);
  /// Moves into the region of `op` those that it uses, such as a number read
  /// from a tensor.
  void sinkInto(Operation *op);

private:
  DenseMap<Value, bool> known;
};

/// Makes the host's loops and branches pass on as tensors the scalars that only
/// a kernel can compute.
void carryDeviceScalars(func::FuncOp function);

/// Writes a rounding or an absolute value of the host's scalars in arith, which
/// is all that the host has. Leaves any other op.
void expandForHost(Operation *op, DeviceScalars &deviceScalars);

/// Makes `op` a check of the host or a fault, if it stands where one can.
void lowerAssertion(cf::AssertOp op, DeviceScalars &deviceScalars);

/// Whether `op` sums the products of two matrices of one float type, in batches
/// or not.
bool isProduct(linalg::LinalgOp op);

/// Each gives the op's results, or none if it does not know the op.
SmallVector<Value> lowerLinalgOp(ElementBuilder &b, Operation *op,
                                 bool keepProducts);
SmallVector<Value> lowerTensorOp(ElementBuilder &b, Operation *op,
                                 bool insertsParts);

} // namespace mlir::pluck

#endif // PLUCK_LIB_TRANSFORMS_ELEMENTS_ELEMENTBUILDER_H
