//===- Operator.h - What every public op has ------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_OPERATOR_H
#define PLUCK_DIALECT_PLUCK_IR_OPERATOR_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "pluck/Dialect/Pluck/IR/PluckDialect.h"

#include <optional>
#include <string>
#include <vector>

namespace mlir::pluck {

/// Whether ops that only move data accept elements of `type`.
bool isCopyable(Type type);

/// The same, or i1: whether a compiled program can hold tensors of `type`.
inline bool isStorable(Type type) {
  return isCopyable(type) || type.isSignlessInteger(1);
}

/// Whether `type` is a tensor of rank 8 at most, without an encoding.
bool isPlainTensor(Type type);

/// The type that sums of the float type `element` are kept in.
FloatType getSumType(Type element);

/// A size: a dimension of a tensor, an `index` value, a number, or a formula of
/// two other sizes.
struct Extent {
  enum Formula : uint8_t { None, Sum, Product, CeilQuotient };

  /// The tensor or the index. Null for a number and for a formula.
  Value source;
  /// The tensor's dimension, or the number itself.
  int64_t number = 0;
  /// What messages call it. May be empty for a number.
  std::string name;
  Formula formula = None;
  std::vector<Extent> parts;

  static Extent ofDim(Value tensor, int64_t dimension, StringRef tensorName);
  static Extent ofScalar(OpFoldResult scalar, StringRef name);
  static Extent ofNumber(int64_t number, StringRef name = "");
  static Extent of(Formula formula, Extent lhs, Extent rhs, const Twine &name);
  Extent plusOne() const;

  /// The size, if types and attributes alone give it.
  std::optional<int64_t> getStatic() const;
  /// An `index` value. `getDim` gives a dynamic dimension of a tensor.
  Value materialize(OpBuilder &builder, Location loc,
                    function_ref<Value(Value, int64_t)> getDim) const;
};

/// A relation that must hold between two sizes.
struct SizeRule {
  enum Relation : uint8_t { Equals, AtLeast, AtMost, Divides };
  /// The number of the constraint in the op's description.
  int constraint;
  Extent found;
  Relation relation;
  Extent expected;
  /// The rule also holds if the size equals one of these.
  std::vector<Extent> alternatives = {};

  /// The error's text, around the two sizes as they are to be printed.
  std::string describe(StringRef foundText, StringRef expectedText) const;
};

struct ShapeRules {
  SmallVector<SizeRule, 0> rules;
  /// The sizes of each result.
  SmallVector<SmallVector<Extent, 0>> results;
  /// The constraint and the name of each result, for messages.
  SmallVector<std::pair<int, StringRef>> resultLabels;

  void require(int constraint, Extent found, SizeRule::Relation relation,
               Extent expected, ArrayRef<Extent> alternatives = {});
  /// Gives the shape of the next result. Its type must agree with it.
  void addResult(int constraint, Value result, StringRef name,
                 ArrayRef<Extent> sizes);
};

/// A rule about the contents of an operand.
struct FaultKind {
  StringRef operand;
  StringRef rule;
  /// Whether the value that is reported holds the bits of an f64, and not an
  /// integer.
  bool isFloat = false;
};

/// Each result is the operand of its number with some rows changed, and can
/// share that operand's buffer.
template <typename OpTy>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): Op constructs it.
class UpdatesTable : public OpTrait::TraitBase<OpTy, UpdatesTable> {};

} // namespace mlir::pluck

#include "pluck/Dialect/Pluck/IR/Operator.h.inc"

namespace mlir::pluck {

/// The sizes of each result of `op`, from its operands alone.
ReifiedRankedShapedTypeDims reifyResultSizes(OpBuilder &builder,
                                             OperatorInterface op);

namespace detail {
LogicalResult verifyOperator(OperatorInterface op);
Speculation::Speculatability getSpeculatability(OperatorInterface op);
LogicalResult readProperties(DialectBytecodeReader &reader,
                             OperationState &state,
                             OpaqueProperties properties);
void writeProperties(DialectBytecodeWriter &writer, Operation *op);
} // namespace detail

} // namespace mlir::pluck

#endif // PLUCK_DIALECT_PLUCK_IR_OPERATOR_H
