//===- Concatenations.cpp - Lookups and bags that write their own parts ---===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A concatenation of lookups or bags is a chain of inserts into an empty
// tensor. Each of those ops becomes a dispatch that fills a strided view of
// that tensor. One `pluck.join` then stands for all their inserts.
//
//===----------------------------------------------------------------------===//

#include "Analysis/SizeAlgebra.h"
#include "Dialect/Pluck/IR/Internal/TableOps.h"
#include "Dialect/Pluck/Transforms/FormDispatches.h"
#include "Transforms/Elements/ElementBuilder.h"
#include "Transforms/Fusion/Fusion.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::pluck {

/// Lets what asks for the sizes of `part`, or of the reshapes on the way to it,
/// ask earlier values. Gives the sizes of `part` and those of `gather`'s
/// result.
static std::pair<SmallVector<Value>, SmallVector<Value>>
bypassSizes(Value part, OperatorInterface gather) {
  Operation *op = part.getDefiningOp();
  std::pair<SmallVector<Value>, SmallVector<Value>> sizes;
  if (op == gather) {
    OpBuilder builder(op);
    sizes.first = sizes.second = getValueOrCreateConstantIndexOp(
        builder, op->getLoc(), reifyResultSizes(builder, gather).front());
  } else {
    sizes = bypassSizes(op->getOperand(0), gather);
    if (auto view = dyn_cast<ViewOp>(op))
      sizes.first = view.getSizes();
  }
  for (Operation *user : llvm::make_early_inc_range(part.getUsers()))
    if (auto dim = dyn_cast<tensor::DimOp>(user)) {
      dim.replaceAllUsesWith(sizes.first[dim.getConstantIndex().value_or(0)]);
      dim.erase();
    }
  return sizes;
}

/// How many leading `sizes`, but not all, have as many elements as `outer`.
static std::optional<size_t> matchLeadingSizes(ArrayRef<Value> sizes,
                                               ArrayRef<Value> outer) {
  SizeAlgebra algebra;
  Polynomial wanted = SizeAlgebra::ofNumber(1), product = wanted;
  for (Value size : outer)
    wanted = algebra.multiply(wanted, algebra.of(size));
  for (auto [count, size] : llvm::enumerate(sizes)) {
    if (product == wanted)
      return count;
    product = algebra.multiply(product, algebra.of(size));
  }
  return std::nullopt;
}

/// The result of a dispatch that writes `part` into `whole`, built by `b`. Null
/// if there can be none.
static Value writePart(ElementBuilder &b, InsertOp part, Value whole,
                       const Remarks &remarks) {
  auto gather =
      cast_if_present<OperatorInterface>(findSoleGather(part.getSlice()));
  auto decline = [&](StringRef reason) {
    remarks.notFused(gather, reason);
    return Value();
  };
  if (!gather)
    return nullptr;
  if (gather->getBlock() != part->getBlock())
    return decline("the concatenation is inside a loop");
  if (llvm::any_of(gather->getOperand(0).getUsers(), [&](Operation *user) {
        return user->hasTrait<UpdatesTable>() &&
               user->getBlock() == part->getBlock() &&
               user->isBeforeInBlock(part);
      }))
    return decline("its table changes before the concatenation");
  int64_t axis = marks::kPart.get(part).value_or(0);
  auto [partSizes, sizes] = bypassSizes(part.getSlice(), gather);
  std::optional<size_t> outer =
      matchLeadingSizes(sizes, ArrayRef(partSizes).take_front(axis));
  if (!outer)
    return decline("the concatenation would split its rows");

  remarks.fused(gather, "the concatenation that follows");
  SmallVector<Int> wholeSizes = b.dims(whole);
  SmallVector<Int> own =
      llvm::map_to_vector(sizes, [&](Value size) { return b.size(size); });
  Int step = b.multiply(ArrayRef(wholeSizes).drop_front(axis + 1));
  SmallVector<Int> layout = {Int(b, part.getOffsets()[axis]) * step};
  for (const Int &stride : b.getDenseStrides(ArrayRef(own).take_front(*outer)))
    layout.push_back(stride * step * wholeSizes[axis]);
  llvm::append_range(layout,
                     b.getDenseStrides(ArrayRef(own).drop_front(*outer)));
  Value view = ViewOp::create(b, gather->getResult(0).getType(), whole, sizes,
                              b.toIndices(layout));
  DispatchOp dispatch = buildDispatch(b, gather, gather->getOperands(), view);
  marks::kStrided.set(dispatch);
  return dispatch.getResult(0);
}

/// Erases `part`, and all ops back to the one that made its slice.
static void eraseWithSlice(InsertOp part) {
  Operation *gather = findSoleGather(part.getSlice());
  for (Operation *op = part; op;) {
    Operation *source =
        op == gather ? nullptr : op->getOperand(0).getDefiningOp();
    std::exchange(op, source)->erase();
  }
}

/// The parts from `first` on that each only lead to the next.
static SmallVector<InsertOp> findChain(InsertOp first) {
  SmallVector<InsertOp> parts;
  for (InsertOp part = first; part && marks::kPart.isOn(part) &&
                              part->getBlock() == first->getBlock();) {
    parts.push_back(part);
    auto next =
        part->hasOneUse() ? dyn_cast<InsertOp>(*part->user_begin()) : nullptr;
    part = next && next.getWhole() == part.getResult() ? next : nullptr;
  }
  return parts;
}

void writePartsInPlace(InsertOp first, const Remarks &remarks) {
  SmallVector<InsertOp> parts = findChain(first), done, left;
  InsertOp last = parts.back();
  Value whole = first.getWhole();
  {
    ElementBuilder b(last);
    SmallVector<Value> written;
    for (InsertOp part : parts) {
      Value result = writePart(b, part, whole, remarks);
      (result ? done : left).push_back(part);
      if (result)
        written.push_back(result);
    }
    if (written.empty())
      return;
    Value joined =
        JoinOp::create(b, written.front(), ValueRange(written).drop_front());
    whole = ViewOp::create(b, whole.getType(), joined,
                           b.toIndices(b.dims(whole)), ValueRange());
    for (InsertOp part : left) {
      auto copy = cast<InsertOp>(b.clone(*part));
      copy.getWholeMutable().set(whole);
      whole = copy.getResult();
    }
  }
  last->replaceAllUsesWith(ValueRange(whole));
  for (InsertOp part : parts)
    part->dropAllUses();
  for (InsertOp part : left)
    part.erase();
  llvm::for_each(done, eraseWithSlice);
}

} // namespace mlir::pluck
