//===- TensorBuilder.h - Tensors for the lowerings ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_BUILDER_TENSORBUILDER_H
#define PLUCK_LIB_BUILDER_TENSORBUILDER_H

#include "Builder/Replacement.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/PatternMatch.h"
#include "pluck/Dialect/Pluck/IR/PluckOps.h"

namespace mlir::pluck {

using kernels::Float;
using kernels::Int;
using kernels::Pred;
using kernels::UInt;
using kernels::Var;
/// A tensor, wrapped so that it can be a `Var`.
using Tensor = kernels::UInt;

inline constexpr StringLiteral kReportFaultFunction = "pluck_report_fault";

/// Builds the replacement of one public op. Sizes and indices are i64. Faults
/// are checked in loops of their own, where `reportsFaults` says so.
class TensorBuilder : public kernels::ReplacementBuilder {
public:
  using ReplacementBuilder::ReplacementBuilder;

  Int dim(Value tensor, int64_t dimension);
  SmallVector<Int> dims(Value tensor);
  Int countElements(Value tensor);
  Int size(OpFoldResult size);
  /// The reverse: an attribute, or an `index` value.
  OpFoldResult toSize(const Int &size);

  /// An uninitialized tensor. Sizes that `type` has as static are ignored.
  Tensor empty(Type type, ArrayRef<Int> sizes);
  /// A type whose sizes are static where they are known, and such a tensor.
  static RankedTensorType getKnownType(Type element, ArrayRef<Int> sizes);
  Tensor scratch(Type element, ArrayRef<Int> sizes);
  /// One of the type and the sizes of the op's result.
  Tensor emptyResult(unsigned number);
  Tensor fill(const Tensor &tensor, Value element);

  /// `tensor` with its first `count` dimensions, which may be none, as one.
  Value flatten(Value tensor, int64_t count);

  Value read(Value tensor, ArrayRef<Int> indices);
  /// An element of an index tensor, widened.
  Int readIndex(Value tensor, ArrayRef<Int> indices);
  /// An element of a float tensor, in the type that its sums are kept in.
  Float readFloat(Value tensor, ArrayRef<Int> indices);
  /// An element as a signless integer. A float is moved this way, because x86
  /// may rewrite the bits of a NaN.
  UInt readBits(Value tensor, ArrayRef<Int> indices);
  UInt toBits(Value element);
  Value fromBits(const UInt &bits, Type element);
  void write(Var<Tensor> &tensor, ArrayRef<Int> indices, Value element);
  void writeIndex(Var<Tensor> &tensor, ArrayRef<Int> indices, const Int &value);
  /// Adds `term` to an element.
  void accumulate(Var<Tensor> &tensor, ArrayRef<Int> indices,
                  const Float &term);

  /// A `linalg.generic` that gives each element of `destination`, from its
  /// indices and its old value.
  Tensor generate(const Tensor &destination,
                  function_ref<Value(ArrayRef<Int>, Value)> body);

  /// A `linalg.generic` that gives `body` of the elements of `inputs`, which
  /// have one shape.
  Value map(ValueRange inputs, Type element,
            function_ref<Value(ValueRange)> body);
  /// Rows of `source`, by `rowOf` the leading indices. A negative row gives
  /// zeros.
  Tensor gatherRows(const Tensor &destination, Value source,
                    function_ref<Int(ArrayRef<Int>)> rowOf);

  /// An `scf.forall` over the rows along `axis` of `outputs`, which agree in
  /// their other dimensions. `body` gets those other indices and fills in each
  /// row.
  SmallVector<Tensor> forEachRow(
      ArrayRef<Tensor> outputs, int64_t axis,
      function_ref<void(ArrayRef<Int>, kernels::Registers<Tensor> &)> body);

  /// A tensor of i64 with `valueAt` each index.
  Value tabulate(const Int &size, function_ref<Int(const Int &)> valueAt);

  /// Clones a block's ops, and gives the operands of its terminator.
  SmallVector<Value> inlineBlock(Block &block, ValueRange arguments,
                                 ArrayRef<Int> loopIndices = {});

  /// Sequential loops over `sizes`, with the indices and their flat position.
  void forEachIndex(ArrayRef<Int> sizes,
                    function_ref<void(ArrayRef<Int>, const Int &)> body);

  /// Reports each of `[begin, end)` whose value breaks a rule, at `position`
  /// plus its number. Valid data takes only a first loop, which has no branch.
  void checkEach(const Int &begin, const Int &end, int kind,
                 const Int &position, function_ref<Int(const Int &)> valueAt,
                 function_ref<Pred(const Int &)> isBroken);
  void reportFault(const Pred &broken, int kind, const Int &position,
                   const Int &value);

  SmallVector<Value> toIndices(ArrayRef<Int> indices);

  /// Whether the code is for a CPU, and may name buffers to prefetch from them.
  bool prefetches = false;
  /// If there are any, `emptyResult` gives these.
  SmallVector<Value> destinations;
};

/// Lets `build` work just before `op`, and then tells the rewriter's listener
/// what it made.
SmallVector<Value>
buildBefore(RewriterBase &rewriter, Operation *op, bool reportFaults,
            function_ref<SmallVector<Value>(TensorBuilder &)> build);

/// The bits of an integer or a float attribute.
APInt getBits(Attribute number);

/// The score that top-k pads with.
APInt getWorstBits(Type element, bool smallest);

} // namespace mlir::pluck

#endif // PLUCK_LIB_BUILDER_TENSORBUILDER_H
