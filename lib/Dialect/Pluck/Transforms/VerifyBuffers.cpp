//===- VerifyBuffers.cpp - No launch races with itself --------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The threads of one launch run in any order. So it may read a buffer that it
// writes only as its destination, where each element belongs to one thread.
// Upstream's analysis sees to that, but Pluck changes buffers after it.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/IR/Internal/DispatchOps.h"
#include "Dialect/Pluck/IR/Internal/Elements.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "pluck/Dialect/Pluck/Transforms/Passes.h"

namespace mlir::pluck {
#define GEN_PASS_DEF_VERIFYBUFFERSPASS
#include "pluck/Dialect/Pluck/Transforms/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;

/// The argument, allocation or global that `memref` lies in. A tensor keeps one
/// buffer through a loop.
static Value findBuffer(Value memref) {
  if (auto view = memref.getDefiningOp<ViewLikeOpInterface>())
    return findBuffer(view.getViewSource());
  if (auto loop = memref.getDefiningOp<scf::ForOp>())
    return findBuffer(loop.getTiedLoopInit(cast<OpResult>(memref))->get());
  if (auto carried = dyn_cast<BlockArgument>(memref))
    if (auto loop = dyn_cast<scf::ForOp>(carried.getOwner()->getParentOp()))
      if (OpOperand *initial = loop.getTiedLoopInit(carried))
        return findBuffer(initial->get());
  return memref;
}

static bool isReadOnly(Value buffer, func::FuncOp function) {
  auto argument = dyn_cast<BlockArgument>(buffer);
  if (!argument || argument.getOwner() != &function.front())
    return buffer.getDefiningOp<memref::GetGlobalOp>() != nullptr;
  return !function.getArgAttr(argument.getArgNumber(), kResultAttr) &&
         !function.getArgAttr(argument.getArgNumber(), kInPlaceAttr);
}

static LogicalResult verifyLaunch(Operation *op, ValueRange inputs,
                                  ValueRange outputs, func::FuncOp function) {
  auto refuse = [&](StringRef what) {
    return op->emitOpError("would write ")
           << what << "; this is a defect of Pluck's, so please report it";
  };
  DenseSet<Value> written;
  for (Value output : outputs) {
    if (isReadOnly(findBuffer(output), function))
      return refuse("a buffer that is only for reading");
    if (!written.insert(findBuffer(output)).second)
      return refuse("two results into one buffer");
  }
  SmallVector<Value> read(inputs);
  op->walk([&](memref::LoadOp load) { read.push_back(load.getMemRef()); });
  if (llvm::any_of(read,
                   [&](Value x) { return written.contains(findBuffer(x)); }))
    return refuse("a buffer that it also reads");
  return success();
}

static LogicalResult verifyBuffersOf(Operation *op, func::FuncOp function) {
  // A copy onto itself changes nothing, and those within a thread's own loop
  // are no launches.
  if (auto copy = dyn_cast<memref::CopyOp>(op))
    return skipViews(copy.getSource()) == skipViews(copy.getTarget()) ||
                   copy->getParentOfType<scf::ForallOp>()
               ? success()
               : verifyLaunch(op, copy.getSource(), copy.getTarget(), function);
  auto launch = dyn_cast<DestinationStyleOpInterface>(op);
  if (!launch || !launch.hasPureBufferSemantics() ||
      !(isa_and_present<PluckDialect>(op->getDialect()) ||
        marks::kElements.isOn(op) || marks::kProduct.isOn(op)))
    return success();
  SmallVector<Value> inputs = launch.getDpsInputs();
  SmallVector<Value> outputs(launch.getDpsInits());
  // These operands give only their sizes.
  if (auto dispatch = dyn_cast<DispatchOp>(op)) {
    inputs.erase(inputs.begin(), inputs.begin() + (dispatch.getLoad().empty()
                                                       ? dispatch.countUpdated()
                                                       : 1));
    for (size_t i = outputs.size(); i-- > 0;)
      if (!dispatch.writes(i))
        outputs.erase(outputs.begin() + i);
  }
  return verifyLaunch(op, inputs, outputs, function);
}

namespace {
struct VerifyBuffers : pluck::impl::VerifyBuffersPassBase<VerifyBuffers> {
  void runOnOperation() final {
    func::FuncOp function = getOperation();
    function.walk([&](Operation *op) {
      if (failed(verifyBuffersOf(op, function)))
        signalPassFailure();
    });
    markAllAnalysesPreserved();
  }
};
} // namespace
