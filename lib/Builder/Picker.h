//===- Picker.h - One op that stands for the members of a batch -----------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A batch's code is built once, for a member whose number is a run-time value.
// Whatever differs among the members is *picked* from a list by that number. So
// the code grows with the members only by those lists.
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_BUILDER_PICKER_H
#define PLUCK_LIB_BUILDER_PICKER_H

#include "Builder/Builder.h"
#include "Dialect/Pluck/IR/BagOperands.h"

namespace mlir::pluck::kernels {

/// A size of `memref`, in 64 bits.
Int getDim(Builder &b, Value memref, int64_t dimension);
/// For a strided view, the offset and then each stride. Else none.
SmallVector<Int> getViewLayout(Builder &b, Value memref);

/// Each method takes a value for each member, and gives that of the member.
/// Where all are equal, that is the first.
class Picker {
public:
  /// `outside` builds the lists, and `inside` reads them at `member`.
  Picker(Builder &outside, Builder &inside, Value member)
      : member(member), outside(outside), inside(inside) {}
  Picker(const Picker &) = delete;
  virtual ~Picker() = default;

  /// Scalars of one type.
  Value pick(ArrayRef<Value> values);
  Int pickNumber(ArrayRef<int64_t> numbers);
  /// Memrefs of any sizes. One of a lower rank gets leading sizes of 1. A
  /// member that has none gets another's.
  Value pickMemref(ArrayRef<Value> memrefs);
  /// Memrefs, sizes and numbers are picked, and a clause that some lack gets
  /// its neutral value. The other fields are the first member's.
  BagOperands pickOperands(ArrayRef<BagOperands> members);
  /// The first fault site of each op, or 0 for one without.
  Int pickSite(ArrayRef<Operation *> ops);

protected:
  /// A memref of any shape that starts where the member's buffer does.
  virtual Value pickBuffer(ArrayRef<Value> buffers);

  Value member;

private:
  OpFoldResult pickClause(ArrayRef<OpFoldResult> clauses, Type type,
                          int neutral);

  Builder &outside, &inside;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_BUILDER_PICKER_H
