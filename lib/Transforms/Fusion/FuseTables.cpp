//===- FuseTables.cpp - Fuses the ops on tables with their neighbours -----===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/IR/Internal/TableOps.h"
#include "Dialect/Pluck/IR/OperatorSupport.h"
#include "Dialect/Pluck/Transforms/FormDispatches.h"
#include "Transforms/Fusion/Fusion.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "pluck/Conversion/Passes.h"

namespace mlir::pluck {
#define GEN_PASS_DEF_FUSETABLESPASS
#include "pluck/Conversion/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;

static Value skipCasts(Value tensor) {
  auto castOp = tensor.getDefiningOp<tensor::CastOp>();
  return castOp ? skipCasts(castOp.getSource()) : tensor;
}

/// Whether only `reader` needs more of `tensor` than its sizes.
static bool isOnlyReadBy(Value tensor, Operation *reader) {
  return llvm::all_of(tensor.getUsers(), [&](Operation *user) {
    if (auto dim = dyn_cast<tensor::DimOp>(user))
      return dim.getConstantIndex().has_value();
    return isa<tensor::CastOp>(user) ? isOnlyReadBy(user->getResult(0), reader)
                                     : user == reader;
  });
}

/// Erases what asks for the sizes of `tensor`, and the casts on the way.
static void replaceSizes(RewriterBase &rewriter, Value tensor,
                         ArrayRef<Value> sizes) {
  for (Operation *user : llvm::make_early_inc_range(tensor.getUsers())) {
    if (auto dim = dyn_cast<tensor::DimOp>(user))
      dim.replaceAllUsesWith(sizes[dim.getConstantIndex().value_or(0)]);
    else
      replaceSizes(rewriter, user->getResult(0), sizes);
    rewriter.eraseOp(user);
  }
}

/// A step's sites repeat those of its two ops, in the order of
/// `BagOperands::Fault`. One that neither has is never reported.
static void numberSites(StepOp step, Operation *gradient, Operation *update,
                        std::vector<FaultSite> &sites) {
  int64_t first = marks::kFaultSite.get(gradient).value_or(0);
  int64_t second = marks::kFaultSite.get(update).value_or(0);
  int64_t numbers[] = {first, first && step.getOffsets() ? first + 1 : 0,
                       second};
  int64_t last = *llvm::max_element(numbers);
  if (last == 0 || last > std::ssize(sites))
    return;
  marks::kFaultSite.set(step, std::ssize(sites) + 1);
  for (int64_t number : numbers)
    sites.push_back(sites[(number ? number : last) - 1]);
}

template <typename OpTy>
static void fuseStep(OpTy update, std::vector<FaultSite> &sites,
                     const Remarks &remarks) {
  BagOperands second = BagOperands::of(update);
  Operation *gradient = skipCasts(second.ids).getDefiningOp();
  BagOperands first;
  if (auto ofBags = dyn_cast_if_present<EmbeddingBagSparseGradOp>(gradient))
    first = BagOperands::of(ofBags);
  else if (auto ofLookup =
               dyn_cast_if_present<EmbeddingLookupSparseGradOp>(gradient))
    first = BagOperands::of(ofLookup);
  else
    return;
  if (skipCasts(second.ids) != gradient->getResult(0) ||
      skipCasts(second.grad) != gradient->getResult(1))
    return (void)remarks.notFused(
        gradient, "the update does not take its rows as they are");
  if (!llvm::all_of(gradient->getResults(),
                    [&](Value x) { return isOnlyReadBy(x, update); }))
    return (void)remarks.notFused(gradient,
                                  "its results are used more than once");
  if (gradient->getBlock() != update->getBlock())
    return (void)remarks.notFused(gradient, "the update is inside a loop");
  if (first.table && skipCasts(first.table) != skipCasts(second.table))
    return (void)remarks.notFused(gradient,
                                  "it takes its maxima from another table");

  IRRewriter rewriter(update);
  auto [dynamicRows, staticRows] = splitSize(first.rows);
  auto [dynamicOffset, staticOffset] = splitSize(first.offset);
  auto [dynamicScale, staticScale] = splitNumber(rewriter, second.update.scale);
  auto step = StepOp::create(
      rewriter, update.getLoc(), update->getResultTypes(), second.table,
      second.update.state, first.grad, first.ids, first.offsets, first.mode,
      dynamicRows, staticRows, first.weights, dynamicOffset, staticOffset,
      getLiteral(rewriter, first.paddingIdx), first.scaleGradByFreq,
      dynamicScale, staticScale,
      splitNumber(rewriter, second.update.eps).second,
      second.offset ? getValueOrCreateConstantIndexOp(rewriter, update.getLoc(),
                                                      second.offset)
                    : nullptr);
  numberSites(step, gradient, update, sites);
  remarks.fused(gradient, "the update that it feeds");
  rewriter.replaceOp(update, step);
  rewriter.setInsertionPoint(gradient);
  for (auto [result, sizes] :
       llvm::zip(gradient->getResults(),
                 reifyResultSizes(rewriter, cast<OperatorInterface>(gradient))))
    replaceSizes(
        rewriter, result,
        getValueOrCreateConstantIndexOp(rewriter, gradient->getLoc(), sizes));
  rewriter.eraseOp(gradient);
}

/// The gradient of a concatenation is cut into a slice for each table.
static void viewGradient(DispatchOp dispatch, const Remarks &remarks) {
  Value grad = getBagOperands(dispatch).grad;
  if (!grad || cast<ShapedType>(grad.getType()).getRank() != 2 ||
      (dispatch.computes<EmbeddingUpdateOp>() &&
       dispatch.getAs<EmbeddingUpdateOp>().getMode() == UpdateMode::Set) ||
      llvm::count(dispatch->getOperands(), grad) > 1)
    return;
  for (OpOperand &input : dispatch.getInputsMutable())
    if (input.get() == grad && viewInput(input, "the table op", remarks))
      return marks::kStrided.set(dispatch);
}

namespace {
struct FuseTables : pluck::impl::FuseTablesPassBase<FuseTables> {
  using Base::Base;

  void runOnOperation() final {
    ModuleOp module = getOperation();
    Remarks say = {remarks};
    std::optional<std::vector<FaultSite>> numbered =
        marks::kFaultSites.get(module);
    std::vector<FaultSite> sites = numbered.value_or(std::vector<FaultSite>());
    module.walk([&](Operation *op) {
      if (auto update = dyn_cast<EmbeddingUpdateOp>(op);
          update && update.getMode() == UpdateMode::Add)
        fuseStep(update, sites, say);
      else if (auto adagrad = dyn_cast<EmbeddingAdagradOp>(op))
        fuseStep(adagrad, sites, say);
    });
    if (numbered)
      marks::kFaultSites.set(module, sites);

    SmallVector<InsertOp> concatenations;
    module.walk([&](InsertOp part) {
      if (marks::kPart.isOn(part) &&
          part.getWhole().getDefiningOp<tensor::EmptyOp>())
        concatenations.push_back(part);
    });
    for (InsertOp first : concatenations)
      writePartsInPlace(first, say);

    llvm::MapVector<std::pair<Block *, OperationName>,
                    SmallVector<OperatorInterface>>
        siblings;
    module.walk([&](OperatorInterface op) {
      if (isTableOp(op))
        siblings[{op->getBlock(), op->getName()}].push_back(op);
    });
    IRRewriter rewriter(&getContext());
    for (ArrayRef<OperatorInterface> ops : llvm::make_second_range(siblings))
      for (OperatorInterface op : ops.drop_front(ops.size() == 1))
        viewGradient(formDispatch(rewriter, op), say);
  }
};
} // namespace
