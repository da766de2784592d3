//===- Collectives.h - What sharded programs share with their C -----------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_DIALECT_PLUCK_IR_COLLECTIVES_H
#define PLUCK_LIB_DIALECT_PLUCK_IR_COLLECTIVES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <vector>

namespace mlir::pluck {

/// The `kind` of a `pluck.collective`. The C runtime has the same numbers.
enum class CollectiveKind : uint8_t {
  AllGather,
  AllToAll,
  AllReduce,
  ReduceScatter
};

/// The runtime's function. It takes a kind, a group, the group's first rank,
/// the addresses to send from and to receive at, the elements in one member's
/// piece, and the bytes in an element.
inline constexpr StringLiteral kCollectiveFunction = "pluck_collective";
/// On a module: the members of each group, as their ranks less that of the
/// first.
inline constexpr StringLiteral kGroupsAttr = "pluck.groups";

/// On a function: its `ShardedInterface`.
inline constexpr StringLiteral kShardedAttr = "pluck.sharded";

/// How callers see a partitioned function. After its own arguments it takes the
/// whole size of each split dimension that is dynamic, and after its results it
/// gives theirs.
struct ShardedInterface {
  static std::optional<ShardedInterface> of(func::FuncOp function);
  void attachTo(func::FuncOp function) const;

  FunctionType wholeType;
  SmallVector<int64_t> grid;
  /// For each argument and then each result, the axes of the grid that split
  /// each dimension.
  std::vector<std::vector<std::vector<int>>> splits;
};

} // namespace mlir::pluck

#endif // PLUCK_LIB_DIALECT_PLUCK_IR_COLLECTIVES_H
