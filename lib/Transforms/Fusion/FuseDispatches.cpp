//===- FuseDispatches.cpp - Fuses into dispatches -------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Fusion/Fusion.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/RegionUtils.h"
#include "pluck/Conversion/Passes.h"
#include "pluck/Dialect/Pluck/IR/PluckOps.h"

namespace mlir::pluck {
#define GEN_PASS_DEF_FUSEDISPATCHESPASS
#include "pluck/Conversion/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;

/// The masks of a dispatch have a bit for each output.
static constexpr size_t kMaxOutputs = 16;

static void eraseIfUnused(Operation *op) {
  if (!op || !marks::kElements.isOn(op) || !op->use_empty())
    return;
  SetVector<Value> read;
  getUsedValuesDefinedAbove(op->getRegion(0), read);
  op->erase();
  // Later ops first, so that each is judged after its readers and before it is
  // erased.
  SmallVector<Operation *> producers;
  for (Value value : read)
    if (linalg::GenericOp producer = getElementOp(value);
        producer && producer->use_empty())
      producers.push_back(producer);
  llvm::for_each(producers, eraseIfUnused);
}

/// Starts a region that takes an element of each of `taken`, and then `rank`
/// indices.
static OpBuilder startRegion(Region &region, ValueRange taken, int64_t rank) {
  Location loc = region.getParentOp()->getLoc();
  Block &block = region.emplaceBlock();
  for (Value tensor : taken)
    block.addArgument(getElementTypeOrSelf(tensor), loc);
  for (int64_t i = 0; i < rank; ++i)
    block.addArgument(IndexType::get(loc.getContext()), loc);
  OpBuilder builder = OpBuilder::atBlockEnd(&block);
  builder.setInsertionPoint(YieldOp::create(builder, loc, ValueRange()));
  return builder;
}

static bool fuseLoad(DispatchOp dispatch, const Remarks &remarks) {
  Value scores = dispatch.getInputs().front();
  linalg::GenericOp producer = getElementOp(scores);
  if (!producer)
    return false;
  if (hasReduction(producer))
    return remarks.notFused(producer, "it is a reduction");
  if (!llvm::all_of(scores.getUsers(), [&](Operation *user) {
        return user == dispatch || isa<tensor::DimOp>(user);
      }))
    return remarks.notFused(producer, "its result is used more than once");
  OpBuilder builder =
      startRegion(dispatch.getLoad(), {}, producer.getNumLoops());
  Block &block = dispatch.getLoad().front();
  block.back().setOperands(inlineElement(
      builder, producer, block.getArguments(), /*keepsShape=*/false));
  scores.replaceAllUsesWith(producer.getOutputs().front());
  remarks.fused(producer, dispatch.computes<TopKOp>() ? "top-k's loads"
                                                      : "sample's loads");
  producer.erase();
  return true;
}

/// A clause of a sample that is one host scalar for all rows needs no tensor.
static void useScalars(DispatchOp sample, const Remarks &remarks) {
  for (OpOperand &clause : llvm::drop_begin(sample.getInputsMutable())) {
    linalg::GenericOp producer = getElementOp(clause.get());
    if (!producer)
      continue;
    Value number =
        skipIndexCasts(producer.getBody()->getTerminator()->getOperand(0));
    if (number.getParentBlock() == producer.getBody())
      continue;
    OpBuilder builder(sample);
    if (number.getType().isInteger())
      number = arith::IndexCastOp::create(builder, number.getLoc(),
                                          builder.getIndexType(), number);
    clause.set(number);
    remarks.fused(producer, "sample's parameters");
    eraseIfUnused(producer);
  }
}

namespace {
/// Moves the consumers of a dispatch into its store region, one at a time.
class StoreFusion {
public:
  StoreFusion(DispatchOp dispatch, const Remarks &remarks)
      : dispatch(dispatch), remarks(remarks),
        ownResults(dispatch.getNumResults()) {}

  void run();

private:
  bool readsElementwise(linalg::GenericOp consumer);
  Value getElement(unsigned result);
  bool addOutput(linalg::GenericOp consumer, ArrayRef<Operation *> replaced);
  bool fuseSoftmax(linalg::GenericOp end);
  bool fuse(linalg::GenericOp consumer);

  DispatchOp dispatch;
  const Remarks &remarks;
  unsigned ownResults;
};
} // namespace

bool StoreFusion::readsElementwise(linalg::GenericOp consumer) {
  return !consumer
              .walk([&](tensor::ExtractOp read) {
                auto result = dyn_cast<OpResult>(read.getTensor());
                bool isBad = result && result.getOwner() == dispatch &&
                             (!marks::kSameShape.isOn(read) ||
                              dispatch.takesSoftmax(result.getResultNumber()));
                return isBad ? WalkResult::interrupt() : WalkResult::advance();
              })
              .wasInterrupted();
}

/// Inside the store region, the element of one of the dispatch's results.
Value StoreFusion::getElement(unsigned result) {
  Block &block = dispatch.getStore().front();
  return result < ownResults ? block.getArgument(result)
                             : block.back().getOperand(result - ownResults);
}

/// Makes a dispatch with one more output, just before `consumer`, whose result
/// it takes over. Fails if anything but the ops in `replaced` needs the results
/// earlier.
bool StoreFusion::addOutput(linalg::GenericOp consumer,
                            ArrayRef<Operation *> replaced) {
  Block *block = dispatch->getBlock();
  if (consumer->getBlock() != block)
    return remarks.notFused(consumer, "it is inside a loop");
  if (dispatch.getNumResults() == kMaxOutputs)
    return remarks.notFused(consumer, "the kernel would grow too large");
  SmallVector<tensor::DimOp> dims;
  for (Operation *user : dispatch->getUsers()) {
    Operation *outer = block->findAncestorOpInBlock(*user);
    if (auto dim = dyn_cast<tensor::DimOp>(user))
      dims.push_back(dim);
    else if (outer->isBeforeInBlock(consumer) &&
             !llvm::is_contained(replaced, outer))
      return remarks.notFused(consumer,
                              "an earlier op needs the results that it reads");
  }
  for (tensor::DimOp dim : dims)
    dim.getSourceMutable().assign(
        dispatch
            .getOutputs()[cast<OpResult>(dim.getSource()).getResultNumber()]);

  if (dispatch.getStore().empty())
    startRegion(dispatch.getStore(), dispatch.getOutputs(),
                consumer.getNumLoops());
  SmallVector<Value> outputs(dispatch.getOutputs());
  outputs.push_back(consumer.getOutputs().front());
  OpBuilder builder(consumer);
  auto larger = DispatchOp::create(
      builder, dispatch.getLoc(), ValueRange(outputs).getTypes(),
      dispatch.getKind(), dispatch.getClauses(), dispatch.getInputs(), outputs,
      dispatch.getUnwritten(), dispatch.getSoftmaxes());
  larger->setDiscardableAttrs(dispatch->getDiscardableAttrDictionary());
  for (auto [from, to] :
       llvm::zip(dispatch->getRegions(), larger->getRegions()))
    to.takeBody(from);
  dispatch->replaceAllUsesWith(larger.getResults().drop_back());
  consumer.getResult(0).replaceAllUsesWith(larger.getResults().back());
  dispatch.erase();
  dispatch = larger;
  return true;
}

bool StoreFusion::fuseSoftmax(linalg::GenericOp end) {
  SmallVector<Operation *> parts;
  OpResult input;
  end.walk([&](tensor::ExtractOp read) {
    if (marks::kSameShape.isOn(read))
      input = dyn_cast<OpResult>(read.getTensor());
    else
      parts.push_back(read.getTensor().getDefiningOp());
  });
  if (!input || input.getOwner() != dispatch ||
      llvm::is_contained(parts, nullptr) ||
      dispatch.takesSoftmax(input.getResultNumber()))
    return false;
  int64_t rank = end.getNumLoops();
  if (!dispatch.computes<TopKOp>() ||
      (static_cast<int64_t>(dispatch.getAs<TopKOp>().getDim()) + rank) % rank !=
          rank - 1)
    return remarks.notFused(
        end, "only a softmax over top-k's results along the last dimension is");
  // Another softmax of the same input shares its reductions.
  for (Operation *part : parts)
    for (Operation *user : part->getUsers())
      if (Operation *reader = findEnclosingElementOp(user);
          reader != end && !llvm::is_contained(parts, reader))
        return remarks.notFused(end, "its reductions are used more than once");
  unsigned number = input.getResultNumber();
  if (!addOutput(end, parts))
    return false;
  Operation &yield = dispatch.getStore().front().back();
  yield.insertOperands(yield.getNumOperands(), getElement(number));
  dispatch.setSoftmaxes(dispatch.getSoftmaxes() |
                        uint64_t(1) << (dispatch.getNumResults() - 1));
  remarks.fused(end, "top-k's stores");
  eraseIfUnused(end);
  return true;
}

bool StoreFusion::fuse(linalg::GenericOp consumer) {
  if (marks::kSoftmax.isOn(consumer))
    return fuseSoftmax(consumer);
  if (hasReduction(consumer) || !readsElementwise(consumer) ||
      !addOutput(consumer, {}))
    return false;
  Block &block = dispatch.getStore().front();
  OpBuilder builder(&block.back());
  Value element = inlineElement(builder, consumer,
                                block.getArguments().drop_front(ownResults),
                                /*keepsShape=*/false);
  block.back().insertOperands(block.back().getNumOperands(), element);
  block.walk([&](tensor::ExtractOp read) {
    if (auto result = dyn_cast<OpResult>(read.getTensor());
        result && result.getOwner() == dispatch) {
      read.replaceAllUsesWith(getElement(result.getResultNumber()));
      read.erase();
    }
  });
  remarks.fused(consumer, dispatch.computes<TopKOp>() ? "top-k's stores"
                                                      : "combine's stores");
  consumer.erase();
  return true;
}

void StoreFusion::run() {
  for (bool changed = true; changed;) {
    // In the order of the program.
    SmallVector<linalg::GenericOp> consumers;
    dispatch->getBlock()->walk([&](tensor::ExtractOp read) {
      linalg::GenericOp reader = findEnclosingElementOp(read);
      if (reader && read.getTensor().getDefiningOp() == dispatch &&
          !llvm::is_contained(consumers, reader))
        consumers.push_back(reader);
    });
    changed = llvm::any_of(
        consumers, [&](linalg::GenericOp consumer) { return fuse(consumer); });
    if (!changed)
      for (linalg::GenericOp consumer : consumers)
        if (!marks::kSoftmax.isOn(consumer) &&
            (hasReduction(consumer) || !readsElementwise(consumer)))
          remarks.notFused(consumer,
                           "it does not read the results element by element");
  }
  for (OpResult result : dispatch.getResults())
    if (result.use_empty())
      dispatch.setUnwritten(dispatch.getUnwritten() |
                            uint64_t(1) << result.getResultNumber());
  dispatch.setSoftmaxes(dispatch.getSoftmaxes() & ~dispatch.getUnwritten());
}

namespace {
struct FuseDispatches : pluck::impl::FuseDispatchesPassBase<FuseDispatches> {
  using Base::Base;

  void runOnOperation() final {
    Remarks say = {remarks};
    SmallVector<Operation *> attentions;
    getOperation().walk([&](Operation *op) {
      if (isa<SelectedAttentionOp, SparseAttentionOp>(op) &&
          isa<TensorType>(op->getOperand(0).getType()))
        attentions.push_back(op);
    });
    for (Operation *attention : attentions)
      useViews(attention, say);

    SmallVector<DispatchOp> dispatches;
    getOperation().walk([&](DispatchOp dispatch) {
      if (dispatch.hasPureTensorSemantics() && dispatch.getLoad().empty() &&
          dispatch.getStore().empty())
        dispatches.push_back(dispatch);
    });
    for (DispatchOp dispatch : dispatches)
      if (dispatch.isAttention())
        useViews(dispatch, say);
    for (DispatchOp dispatch : dispatches) {
      if (dispatch.computes<SampleOp>())
        useScalars(dispatch, say);
      if (dispatch.takesLoad())
        fuseLoad(dispatch, say);
      if (dispatch.computes<TopKOp>() || dispatch.computes<MoECombineOp>())
        StoreFusion(dispatch, say).run();
    }
  }
};
} // namespace
