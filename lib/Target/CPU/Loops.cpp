//===- Loops.cpp - The loops of the CPU target ----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/IR/Internal/Elements.h"
#include "Dialect/Pluck/IR/Internal/HostOps.h"
#include "Target/CPU/CPU.h"

#include "Target/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Transforms/Transforms.h"

namespace mlir::pluck {
#define GEN_PASS_DEF_CONVERTTOLOOPSPASS
#include "Target/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;

/// Makes the last dimension of `parallel` a sequential loop inside the others.
static void serializeInnermost(IRRewriter &rewriter, scf::ParallelOp parallel) {
  rewriter.setInsertionPoint(parallel);
  auto outer = scf::ParallelOp::create(
      rewriter, parallel.getLoc(), parallel.getLowerBound().drop_back(),
      parallel.getUpperBound().drop_back(), parallel.getStep().drop_back());
  rewriter.setInsertionPointToStart(outer.getBody());
  auto inner = scf::ForOp::create(
      rewriter, parallel.getLoc(), parallel.getLowerBound().back(),
      parallel.getUpperBound().back(), parallel.getStep().back());
  SmallVector<Value> indices = outer.getInductionVars();
  indices.push_back(inner.getInductionVar());
  rewriter.eraseOp(parallel.getBody()->getTerminator());
  rewriter.inlineBlockBefore(parallel.getBody(),
                             inner.getBody()->getTerminator(), indices);
  rewriter.eraseOp(parallel);
}

/// One thread adds all terms of a sum, and in f32 it would stall at 2^24 of
/// them.
static void sumInDouble(IRRewriter &rewriter, scf::ForOp loop) {
  auto add = loop.getYieldedValues().front().getDefiningOp<arith::AddFOp>();
  Type single = loop.getType(0), wide = rewriter.getF64Type();
  if (!add || !single.isF32())
    return;
  auto widen = [&](OpOperand &operand) {
    rewriter.setInsertionPoint(operand.getOwner());
    operand.set(
        arith::ExtFOp::create(rewriter, add.getLoc(), wide, operand.get()));
  };
  Value carried = loop.getRegionIterArg(0), result = loop.getResult(0);
  widen(loop.getInitArgsMutable()[0]);
  widen(add->getOpOperand(add.getLhs() == carried ? 1 : 0));
  for (Value value : {carried, Value(add.getResult()), result})
    value.setType(wide);
  rewriter.setInsertionPointAfter(loop);
  auto rounded =
      arith::TruncFOp::create(rewriter, add.getLoc(), single, result);
  result.replaceAllUsesExcept(rounded, rounded);
}

/// A list becomes an array on the stack.
static void lowerLists(IRRewriter &rewriter, ModuleOp module) {
  module.walk([&](pluck::ListOp list) {
    Location loc = list.getLoc();
    rewriter.setInsertionPointToStart(
        &list->getParentOfType<FunctionOpInterface>().front());
    Value array = memref::AllocaOp::create(rewriter, loc, list.getType());
    rewriter.setInsertionPoint(list);
    for (auto [i, item] : llvm::enumerate(list.getItems()))
      memref::StoreOp::create(
          rewriter, loc, item, array,
          arith::ConstantIndexOp::create(rewriter, loc, static_cast<int64_t>(i))
              .getResult());
    rewriter.replaceOp(list, array);
  });
  module.walk([&](pluck::PickOp pick) {
    rewriter.setInsertionPoint(pick);
    Value number = arith::IndexCastOp::create(
        rewriter, pick.getLoc(), rewriter.getIndexType(), pick.getNumber());
    rewriter.replaceOpWithNewOp<memref::LoadOp>(pick, pick.getList(), number);
  });
}

static LogicalResult convertToLoops(ModuleOp module) {
  IRRewriter rewriter(module.getContext());
  lowerLists(rewriter, module);
  // LLVM vectorizes a sum of floats only if it may reorder the terms.
  module.walk([&](scf::ForOp loop) {
    if (!marks::kReduction.isOn(loop) || loop.getNumResults() != 1)
      return;
    if (isAnyOrderReduction(loop))
      sumInDouble(rewriter, loop);
    for (Operation *combiner : loop.getRegionIterArg(0).getUsers())
      if (isa<arith::AddFOp, arith::MulFOp>(combiner))
        combiner->setAttr("fastmath", arith::FastMathFlagsAttr::get(
                                          module.getContext(),
                                          arith::FastMathFlags::reassoc));
  });
  module.walk([&](memref::CopyOp copy) {
    rewriter.setInsertionPoint(copy);
    linalg::makeMemRefCopyOp(rewriter, copy.getLoc(), copy.getSource(),
                             copy.getTarget());
    rewriter.eraseOp(copy);
  });

  WalkResult walk = module.walk([&](linalg::LinalgOp op) -> WalkResult {
    rewriter.setInsertionPoint(op);
    bool isOutermost = isa<FunctionOpInterface>(op->getParentOp());
    FailureOr<linalg::LinalgLoops> loops =
        isOutermost ? linalg::linalgOpToParallelLoops(rewriter, op)
                    : linalg::linalgOpToLoops(rewriter, op);
    if (failed(loops))
      return op.emitOpError("cannot be lowered to loops");
    rewriter.eraseOp(op);
    for (Operation *loop : *loops)
      if (auto parallel = dyn_cast<scf::ParallelOp>(loop);
          parallel && parallel.getNumLoops() > 1)
        serializeInnermost(rewriter, parallel);
    return WalkResult::advance();
  });
  if (walk.wasInterrupted())
    return failure();
  walk = module.walk([&](scf::ForallOp forall) -> WalkResult {
    return scf::forallToParallelLoop(rewriter, forall);
  });
  return failure(walk.wasInterrupted());
}

namespace {
struct ConvertToLoops : pluck::impl::ConvertToLoopsPassBase<ConvertToLoops> {
  void runOnOperation() final {
    if (failed(requireBuffers(getOperation())) ||
        failed(convertToLoops(getOperation())))
      signalPassFailure();
  }
};
} // namespace
