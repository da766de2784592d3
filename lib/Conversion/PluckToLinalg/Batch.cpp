//===- Batch.cpp - A batch of ops on tables, as a loop --------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The loop's body is one op's lowering, on tensors that are the member's
// buffers. It is built for each set of clauses and types among the members, so
// that no inner loop has to choose among those.
//
//===----------------------------------------------------------------------===//

#include "Builder/Picker.h"
#include "Conversion/PluckToLinalg/Lowerings.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/MapVector.h"
#include <map>

namespace mlir::pluck {

static BatchKey getClauseKey(const BagOperands &op) {
  BatchKey key = {
      static_cast<uintptr_t>(op.mode),
      static_cast<uintptr_t>(op.paddingIdx.value_or(-1)),
      op.scaleGradByFreq,
      op.weights != nullptr,
      op.offset.isNull(),
      op.update.offset.isNull(),
      static_cast<uintptr_t>(cast<ShapedType>(op.ids.getType()).getRank())};
  for (Value indices : {op.ids, op.offsets})
    key.push_back(indices && getElementTypeOrSelf(indices).isInteger(64));
  return key;
}

static void lowerMember(TensorBuilder &b, kernels::Picker &picker,
                        ArrayRef<Operation *> members) {
  auto dispatches = llvm::map_to_vector(members, llvm::CastTo<DispatchOp>);
  DispatchOp first = dispatches.front();
  BagOperands op =
      picker.pickOperands(llvm::map_to_vector(dispatches, getBagOperands));
  b.setFaultSite(picker.pickSite(members));
  SmallVector<Value> outputs = {op.table, op.update.state};
  outputs.resize(first.countUpdated());
  for (size_t i = outputs.size(); i < first.getOutputs().size(); ++i)
    outputs.push_back(picker.pickMemref(
        llvm::map_to_vector(dispatches, [&](DispatchOp member) -> Value {
          return member.getOutputs()[i];
        })));

  auto toTensor = [&](Value memref) -> Value {
    return bufferization::ToTensorOp::create(
        b, memref::getTensorTypeFromMemRefType(memref.getType()), memref,
        /*restrict=*/true, /*writable=*/llvm::is_contained(outputs, memref));
  };
  for (Value *operand : {&op.ids, &op.offsets, &op.grad, &op.weights, &op.table,
                         &op.update.state})
    if (*operand)
      *operand = toTensor(*operand);
  if (first.countUpdated() == 0)
    b.destinations = llvm::map_to_vector(outputs, toTensor);
  forEachTableOp([&]<typename OpTy>() {
    if (!first.computes<OpTy>())
      return;
    for (auto [result, output] : llvm::zip_equal(
             lowerTableOp<OpTy>(b, op, first.getAs<OpTy>()), outputs))
      bufferization::MaterializeInDestinationOp::create(
          b, Type(), result.get(), output, /*restrict=*/false,
          /*writable=*/true);
  });
}

void lowerBatch(Operation *place, ArrayRef<Operation *> members,
                bool reportFaults, bool prefetches) {
  llvm::MapVector<BatchKey, SmallVector<Operation *>,
                  std::map<BatchKey, unsigned>>
      groups;
  for (Operation *member : members)
    groups[getClauseKey(getBagOperands(cast<DispatchOp>(member)))].push_back(
        member);
  for (ArrayRef<Operation *> group : llvm::make_second_range(groups)) {
    TensorBuilder b(place, reportFaults);
    b.prefetches = prefetches;
    kernels::Builder outside(place->getLoc(), place);
    b.loop<Int>(0, b.i64(std::ssize(group)), 1, [&](const Int &number) {
      kernels::Picker picker(outside, b, number.get());
      lowerMember(b, picker, group);
    });
  }
}

} // namespace mlir::pluck
