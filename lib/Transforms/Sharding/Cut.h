//===- Cut.h - One op, cut along its loops --------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_TRANSFORMS_SHARDING_CUT_H
#define PLUCK_LIB_TRANSFORMS_SHARDING_CUT_H

#include "Dialect/Pluck/IR/LoopNest.h"
#include "Transforms/Sharding/Parts.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::pluck {

/// The loops of one of Pluck's ops, a structured op, a softmax or an
/// elementwise op. Others have none.
LoopNest getLoopNest(Operation *op);

/// Gives the axes of each loop. `layouts` has one for each operand and result,
/// which is empty where nothing is known. A table has the first choice, since
/// it is what must not move.
Layout assignAxes(const LoopNest &nest, ArrayRef<Layout> layouts);
/// The layout that those axes give an operand or a result.
Layout projectAxes(const LoopNest &nest, const Layout &loops, unsigned tensor);

/// Gives the part of a value of the unpartitioned program.
class PartSource {
public:
  virtual ~PartSource() = default;
  /// As it is.
  virtual const Part &get(Value value) = 0;
  virtual Part getIn(Value value, const Spans &spans) = 0;
  /// Maps what the regions of `op` use from outside to whole values.
  virtual IRMapping mapCaptures(Operation *op) = 0;
};

/// Builds each device's share of an op.
class Cut {
public:
  /// `layouts` are as for `assignAxes`. Results come out in them only where
  /// that costs nothing.
  Cut(PartBuilder &b, PartSource &source, Operation *op,
      ArrayRef<Layout> layouts);
  SmallVector<Part, 0> build();

private:
  Int resolve(const Extent &extent);
  /// The spans of an operand or a result. Those that are not split have no
  /// sizes yet.
  Spans getSpans(unsigned tensor);
  /// The axes of the loops of one kind.
  Axes getAxes(LoopNest::Kind kind);
  /// The op on `operands`' blocks.
  Operation *cloneOp(ValueRange locals);
  SmallVector<Part, 0> getParts(ValueRange results);
  Part combine(const Part &partial, const Axes &axes,
               shard::ReductionKind kind) {
    return b.combine(partial, axes, kind, wanted);
  }

  SmallVector<Part, 0> buildOperator();
  template <typename OpTy>
  SmallVector<Part, 0> buildWithIds(OpTy typed);
  SmallVector<Part, 0> buildSelection(TopKOp topK);
  SmallVector<Part, 0> buildStructured(linalg::LinalgOp structured);

  PartBuilder &b;
  PartSource &source;
  Operation *op;
  LoopNest nest;
  Spans loops;
  SmallVector<Part, 0> operands;
  /// The layout that the first result is wanted in.
  Layout wanted;
};

/// The op that combines the one result of a reduction, and its kind, if devices
/// can each do a share.
std::optional<std::pair<Operation *, shard::ReductionKind>>
findSharedCombiner(linalg::LinalgOp op);

} // namespace mlir::pluck

#endif // PLUCK_LIB_TRANSFORMS_SHARDING_CUT_H
