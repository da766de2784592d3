//===- Marks.h - The attributes that passes hand each other ---------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_DIALECT_PLUCK_IR_INTERNAL_MARKS_H
#define PLUCK_LIB_DIALECT_PLUCK_IR_INTERNAL_MARKS_H

#include "Dialect/Pluck/IR/Internal/ProgramAttrs.h"
#include "mlir/IR/Builders.h"

#include <variant>
#include <vector>

namespace mlir::pluck {

/// A discardable attribute whose value is a `T`. The dialect's verifier checks
/// its form and the op that holds it, so `get` finds every mark of valid IR.
template <typename T = std::monostate>
struct Mark {
  bool isOn(Operation *op) const { return op->hasAttr(name); }
  std::optional<T> get(Operation *op) const {
    return decode(op->getAttr(name));
  }
  void set(Operation *op, const T &value = {}) const {
    op->setAttr(name, encode(op->getContext(), value));
  }
  void removeFrom(Operation *op) const { op->removeAttr(name); }

  /// Nothing if `attribute` is null or has another form.
  static std::optional<T> decode(Attribute attribute);
  static Attribute encode(MLIRContext *context, const T &value);

  StringLiteral name;
};

/// The rule that a fault breaks, in the words of its report.
struct FaultOrigin {
  StringRef op, operand, rule;
};

/// One way in which the data of one op can be at fault.
struct FaultSite {
  FaultOrigin origin;
  LocationAttr location;
  /// Whether the value that is reported holds the bits of an f64.
  bool isFloat = false;
};

/// How callers see a partitioned function. After its own arguments it takes the
/// whole size of each split dimension that is dynamic, and after its results it
/// gives theirs.
struct ShardedInterface {
  /// The number of blocks that a dimension of an argument or result is cut in.
  int64_t countBlocks(size_t tensor, size_t dimension) const;

  FunctionType wholeType;
  std::vector<int64_t> grid;
  /// For each argument and then each result, the axes of the grid that split
  /// each dimension.
  std::vector<std::vector<std::vector<int>>> splits;
};

namespace marks {

/// On a `linalg.generic` that is an element op.
inline constexpr Mark<> kElements = {"pluck.elements"};
/// On an element op that ends a softmax along the last dimension of the first
/// tensor that it reads.
inline constexpr Mark<> kSoftmax = {"pluck.softmax"};
/// On an element op whose reductions run along its last dimension, and are the
/// same for all elements of a row.
inline constexpr Mark<> kRows = {"pluck.rows"};
/// On an element op that only transposes or reshapes one tensor, and so reads
/// each of its elements once.
inline constexpr Mark<> kPermutes = {"pluck.permutes"};
/// On an extract: it reads at the element's own indices, in a tensor of the
/// same sizes.
inline constexpr Mark<> kSameShape = {"pluck.same_shape"};
/// On a loop from 0 whose one carried value is combined with a term, in any
/// order. It is true if neighbouring terms are neighbours in memory.
inline constexpr Mark<bool> kReduction = {"pluck.reduction"};
/// On a loop of any other reduction.
inline constexpr Mark<> kSequential = {"pluck.sequential"};
/// On the `scf.if` that keeps a program's own extract in bounds.
inline constexpr Mark<> kGuard = {"pluck.guard"};
/// On a linalg op that is a matrix product of floats.
inline constexpr Mark<> kProduct = {"pluck.product"};
/// On a product whose sums start at zero, whatever its destination holds.
inline constexpr Mark<> kOverwrites = {"pluck.overwrites"};
/// On a copy that bufferization made. It is true if both buffers were dense,
/// which folding their casts may hide from their types.
inline constexpr Mark<bool> kDense = {"pluck.dense"};

/// On a `pluck.insert` that puts one part into a concatenation: its axis.
inline constexpr Mark<int64_t> kPart = {"pluck.part"};
/// On the dispatch of an op on a table. A lookup or bags then fill a strided
/// view, which is their own part of a concatenation. Another op reads its
/// gradient from one.
inline constexpr Mark<> kStrided = {"pluck.strided"};

/// On a `pluck.fault`. Without it, the fault is an extract's.
inline constexpr Mark<FaultOrigin> kFaultOf = {"pluck.fault_of"};
/// On an op: the number of its first site, from 1. The others follow.
inline constexpr Mark<int64_t> kFaultSite = {kFaultSiteAttr};
/// On a module: its sites, in the order of their numbers.
inline constexpr Mark<std::vector<FaultSite>> kFaultSites = {kFaultSitesAttr};

/// On a partitioned function.
inline constexpr Mark<ShardedInterface> kSharded = {"pluck.sharded"};
/// On a module: the members of each group of devices, as their ranks less that
/// of the first.
inline constexpr Mark<std::vector<std::vector<int64_t>>> kGroups = {
    "pluck.groups"};

/// On a plan function: the name of the function that it plans.
inline constexpr Mark<StringAttr> kPlanOf = {kPlanOfAttr};
/// On a kernel: the most dynamic shared memory that a launch asks for.
inline constexpr Mark<int64_t> kMaxSharedBytes = {"pluck.max_dynamic_shared"};
/// On a module that is on its way to C.
inline constexpr Mark<ProgramAttr> kProgram = {"pluck.program"};

} // namespace marks
} // namespace mlir::pluck

#endif // PLUCK_LIB_DIALECT_PLUCK_IR_INTERNAL_MARKS_H
