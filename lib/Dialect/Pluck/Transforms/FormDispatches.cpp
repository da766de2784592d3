//===- FormDispatches.cpp - Public ops to dispatches ----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/Transforms/FormDispatches.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "pluck/Dialect/Pluck/Transforms/Passes.h"

namespace mlir::pluck {
#define GEN_PASS_DEF_FORMDISPATCHESPASS
#include "pluck/Dialect/Pluck/Transforms/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;

DispatchOp pluck::buildDispatch(OpBuilder &builder, OperatorInterface op,
                                ValueRange inputs, ValueRange outputs) {
  auto clauses =
      dyn_cast_if_present<DictionaryAttr>(op->getPropertiesAsAttribute());
  bool onTensors = isa<TensorType>(outputs.front().getType());
  auto dispatch = DispatchOp::create(
      builder, op.getLoc(), onTensors ? TypeRange(outputs) : TypeRange(),
      op->getName().getIdentifier(),
      clauses ? clauses : builder.getDictionaryAttr({}), inputs, outputs);
  dispatch->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  return dispatch;
}

DispatchOp pluck::formDispatch(RewriterBase &rewriter, OperatorInterface op) {
  rewriter.setInsertionPoint(op);
  SmallVector<Value> outputs;
  if (op->hasTrait<UpdatesTable>())
    for (auto [type, old] : llvm::zip(op->getResultTypes(), op->getOperands()))
      outputs.push_back(
          rewriter.createOrFold<tensor::CastOp>(op.getLoc(), type, old));
  else
    for (auto [type, sizes] :
         llvm::zip(op->getResultTypes(), reifyResultSizes(rewriter, op)))
      outputs.push_back(tensor::EmptyOp::create(
          rewriter, op.getLoc(), type, decomposeMixedValues(sizes).second));
  DispatchOp dispatch = buildDispatch(rewriter, op, op->getOperands(), outputs);
  rewriter.replaceOp(op, dispatch);
  return dispatch;
}

namespace {
struct FormDispatch : OpInterfaceRewritePattern<OperatorInterface> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;
  LogicalResult matchAndRewrite(OperatorInterface op,
                                PatternRewriter &rewriter) const final {
    formDispatch(rewriter, op);
    return success();
  }
};

struct FormDispatches : pluck::impl::FormDispatchesPassBase<FormDispatches> {
  void runOnOperation() final {
    RewritePatternSet patterns(&getContext());
    populateFormDispatchesPatterns(patterns);
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};
} // namespace

void pluck::populateFormDispatchesPatterns(RewritePatternSet &patterns) {
  patterns.add<FormDispatch>(patterns.getContext());
}
