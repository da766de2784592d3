//===- Bufferize.cpp - The boundary of both targets -----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/IR/Internal/Elements.h"
#include "Dialect/Pluck/Transforms/Buffers.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/Bufferization/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "pluck/Dialect/Pluck/Transforms/Passes.h"

namespace mlir::pluck {
#define GEN_PASS_DEF_BUFFERIZEPASS
#include "pluck/Dialect/Pluck/Transforms/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;

static MemRefType getBufferType(RankedTensorType type) {
  return MemRefType::get(type.getShape(), type.getElementType());
}

/// The earliest tensor that is sure to have the shape of `tensor`. Upstream
/// follows only slices through loops.
static Value findShapeSource(Value tensor) {
  auto result = dyn_cast<OpResult>(tensor);
  if (!result)
    return tensor;
  Operation *op = result.getOwner();
  unsigned number = result.getResultNumber();
  auto yielded = [&](Region &region, unsigned skipped = 0) {
    return findShapeSource(
        region.front().getTerminator()->getOperand(skipped + number));
  };
  if (auto castOp = dyn_cast<tensor::CastOp>(op))
    return findShapeSource(castOp.getSource());
  if (auto destinationStyle = dyn_cast<DestinationStyleOpInterface>(op))
    return findShapeSource(destinationStyle.getTiedOpOperand(result)->get());
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    Value source = yielded(branch.getThenRegion());
    return source == yielded(branch.getElseRegion()) ? source : tensor;
  }
  if (auto loop = dyn_cast<scf::ForOp>(op);
      loop && yielded(loop.getRegion()) == loop.getRegionIterArg(number))
    return findShapeSource(loop.getInitArgs()[number]);
  if (auto loop = dyn_cast<scf::WhileOp>(op);
      loop && number < loop.getInits().size() &&
      yielded(loop.getBefore(), 1) == loop.getBeforeArguments()[number] &&
      yielded(loop.getAfter()) == loop.getAfterArguments()[number])
    return findShapeSource(loop.getInits()[number]);
  return tensor;
}

static void convertArguments(func::FuncOp function) {
  ImplicitLocOpBuilder builder(function.getLoc(), function.getBody());
  for (BlockArgument argument : function.getArguments()) {
    auto type = dyn_cast<RankedTensorType>(argument.getType());
    if (!type)
      continue;
    argument.setType(getBufferType(type));
    auto tensor = bufferization::ToTensorOp::create(
        builder, type, argument, /*restrict=*/true,
        /*writable=*/
        function.getArgAttr(argument.getArgNumber(), kInPlaceAttr) != nullptr);
    argument.replaceAllUsesExcept(tensor, tensor);
  }
}

/// The destination of the first of the ops that change a tensor, step by step,
/// into `result`. Null if there are none.
static OpOperand *findFirstDestination(Value result) {
  OpOperand *first = nullptr;
  while (auto produced = dyn_cast<OpResult>(first ? first->get() : result)) {
    if (auto op = dyn_cast<DestinationStyleOpInterface>(produced.getOwner()))
      first = op.getTiedOpOperand(produced);
    else if (auto loop = dyn_cast<scf::ForOp>(produced.getOwner()))
      first = loop.getTiedLoopInit(produced);
    else
      break;
  }
  return first;
}

static void startFromCopy(OpOperand &destination) {
  Operation *op = destination.getOwner();
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  Value source = destination.get();
  Value empty = tensor::EmptyOp::create(
      builder, source.getType(),
      tensor::createDynamicDimValues(builder, builder.getLoc(), source));
  destination.set(
      bufferization::MaterializeInDestinationOp::create(builder, source, empty)
          .getResult());
}

/// A result that only changes some rows of a read-only tensor needs a copy of
/// it. Made here, that copy can go straight into the result's buffer.
static void copyReadOnlySource(Value result) {
  OpOperand *first = findFirstDestination(result);
  if (!first)
    return;
  auto argument = first->get().getDefiningOp<bufferization::ToTensorOp>();
  if (argument ? !argument.getWritable()
               : matchPattern(first->get(), m_Constant()))
    startFromCopy(*first);
}

/// Whether `result` may lie in the buffer of an argument in place other than
/// `own`.
static bool mayLieInAnother(OpOperand &result, Value own) {
  bufferization::BufferizationOptions options;
  bufferization::TraversalConfig config;
  config.alwaysIncludeLeaves = false;
  auto isAnother = [&](Value tensor) {
    auto argument = tensor.getDefiningOp<bufferization::ToTensorOp>();
    return argument && argument.getWritable() && argument.getBuffer() != own;
  };
  return !bufferization::AnalysisState(options)
              .findValueInReverseUseDefChain(&result, isAnother, config)
              .empty();
}

/// Writes the results that are in place. Upstream does not see these writes as
/// those of the arguments' tensors. So they come last, and a result that one of
/// them could overwrite is copied first.
static void
writeInPlace(ImplicitLocOpBuilder &builder,
             ArrayRef<std::pair<OpOperand *, Value>> resultsAndBuffers) {
  for (auto [result, buffer] : resultsAndBuffers)
    if (Value tensor = result->get();
        findShapeSource(tensor).getDefiningOp<ViewOp>() ||
        mayLieInAnother(*result, buffer))
      result->set(bufferization::AllocTensorOp::create(
          builder, cast<RankedTensorType>(tensor.getType()), ValueRange(),
          tensor));
  for (auto [result, buffer] : resultsAndBuffers)
    bufferization::MaterializeInDestinationOp::create(
        builder, Type(), result->get(), buffer, /*restrict=*/false,
        /*writable=*/true);
}

static void convertResults(func::FuncOp function) {
  Block &body = function.getBody().front();
  Operation *terminator = body.getTerminator();
  ImplicitLocOpBuilder builder(terminator->getLoc(), terminator);
  SmallVector<DictionaryAttr> attributes;
  function.getAllArgAttrs(attributes);
  SmallVector<Value> returned;
  SmallVector<std::pair<OpOperand *, Value>> inPlace;
  for (auto [number, result] : llvm::enumerate(terminator->getOperands())) {
    auto type = dyn_cast<RankedTensorType>(result.getType());
    if (!type) {
      returned.push_back(result);
      continue;
    }
    llvm::append_range(returned, tensor::createDynamicDimValues(
                                     builder, builder.getLoc(), result));
    if (Value argument = findInPlaceArgument(function, number)) {
      inPlace.emplace_back(&terminator->getOpOperand(number), argument);
      continue;
    }
    copyReadOnlySource(result);
    Value buffer = body.addArgument(getBufferType(type), builder.getLoc());
    attributes.push_back(builder.getDictionaryAttr(
        {{kResultAttr,
          builder.getI64IntegerAttr(static_cast<int64_t>(number))}}));
    // With `restrict`, upstream may put an earlier value into the buffer, and
    // does not see that the result then overwrites it.
    bufferization::MaterializeInDestinationOp::create(
        builder, Type(), result, buffer, /*restrict=*/false, /*writable=*/true);
  }
  writeInPlace(builder, inPlace);
  terminator->setOperands(returned);
  function.removeResAttrsAttr();
  function.setType(
      builder.getFunctionType(body.getArgumentTypes(), ValueRange(returned)));
  function.setAllArgAttrs(attributes);
}

static LogicalResult takeDimOfShapeSource(tensor::DimOp dim,
                                          PatternRewriter &rewriter) {
  if (auto view = dim.getSource().getDefiningOp<ViewOp>();
      view && dim.getConstantIndex()) {
    rewriter.replaceOp(dim, view.getSizes()[*dim.getConstantIndex()]);
    return success();
  }
  Value source = findShapeSource(dim.getSource());
  if (source == dim.getSource())
    return rewriter.notifyMatchFailure(
        dim, "no earlier tensor is sure to have this shape");
  rewriter.modifyOpInPlace(dim, [&] { dim.getSourceMutable().assign(source); });
  return success();
}

/// Computes sizes from the inputs. Once a tensor lives in a result's buffer,
/// its size would otherwise be read from there, where the plan cannot follow
/// it.
static LogicalResult resolveSizes(Operation *function) {
  MLIRContext *context = function->getContext();
  RewritePatternSet patterns(context);
  memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
  memref::populateResolveShapedTypeResultDimsPatterns(patterns);
  patterns.add(takeDimOfShapeSource);
  tensor::DimOp::getCanonicalizationPatterns(patterns, context);
  return applyPatternsGreedily(function, std::move(patterns));
}

/// Gives each use of a `tensor.empty` its own, so that each can become a
/// result.
static void unshareEmptyTensors(Operation *function) {
  function->walk([](tensor::EmptyOp empty) {
    OpBuilder builder(empty);
    while (empty.getResult().hasNUsesOrMore(2))
      empty->use_begin()->set(builder.clone(*empty)->getResult(0));
  });
}

/// Makes each tensor that a loop carries keep one buffer. A new value that
/// `analysis` puts elsewhere is copied into it at the end of the body, through
/// a buffer of its own if it is another old one.
static void carryInPlace(scf::ForOp loop,
                         const bufferization::OneShotAnalysisState &analysis) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop.getBody()->getTerminator());
  SmallVector<std::pair<OpOperand *, Value>> copies;
  for (auto [yielded, carried] :
       llvm::zip(*loop.getYieldedValuesMutable(), loop.getRegionIterArgs())) {
    auto type = dyn_cast<RankedTensorType>(carried.getType());
    if (!type || analysis.areEquivalentBufferizedValues(yielded.get(), carried))
      continue;
    if (OpOperand *first = findFirstDestination(yielded.get());
        first && first->get() == carried && !analysis.isInPlace(*first))
      startFromCopy(*first);
    if (!findShapeSource(yielded.get()).getDefiningOp<tensor::EmptyOp>())
      yielded.set(bufferization::AllocTensorOp::create(
          builder, type, ValueRange(), yielded.get()));
    copies.emplace_back(&yielded, carried);
  }
  for (auto [yielded, carried] : copies)
    yielded->set(bufferization::MaterializeInDestinationOp::create(
                     builder, yielded->get(), carried)
                     .getResult());
}

static LogicalResult convertBoundary(func::FuncOp function, ModuleOp module,
                                     bool embedded) {
  if (llvm::none_of(llvm::concat<const Type>(function.getArgumentTypes(),
                                             function.getResultTypes()),
                    llvm::IsaPred<TensorType>))
    return success();
  if (!function.getBody().hasOneBlock() ||
      !function.symbolKnownUseEmpty(module)) {
    if (embedded)
      return success();
    return function.emitOpError(
        "takes or returns tensors, so it requires one block and no callers; "
        "run --inline first");
  }
  if (failed(verifyInPlaceArguments(function)))
    return failure();
  convertArguments(function);
  convertResults(function);
  return success();
}

static LogicalResult bufferize(FunctionOpInterface function, ModuleOp module,
                               bool embedded) {
  auto plain = dyn_cast<func::FuncOp>(*function);
  if (plain && failed(convertBoundary(plain, module, embedded)))
    return failure();
  auto findTensor = [](Operation *op) {
    return WalkResult(
        failure(llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>)));
  };
  if (!embedded && !function.walk(findTensor).wasInterrupted())
    return success();
  if (failed(resolveSizes(function)))
    return failure();
  unshareEmptyTensors(function);

  bufferization::OneShotBufferizationOptions options;
  options.bufferAlignment = 0;
  options.allowUnknownOps = embedded;
  options.unknownTypeConverterFn =
      [](TensorType type, Attribute space,
         const bufferization::BufferizationOptions &) {
        return bufferization::getMemRefTypeWithStaticIdentityLayout(type,
                                                                    space);
      };
  options.memCpyFn = [](OpBuilder &builder, Location loc, Value from,
                        Value to) {
    bool isDense = llvm::all_of(ValueRange{from, to}.getTypes(), [](Type type) {
      auto memref = dyn_cast<MemRefType>(type);
      return memref && memref.getLayout().isIdentity();
    });
    marks::kDense.set(memref::CopyOp::create(builder, loc, from, to), isDense);
    return success();
  };
  IRRewriter rewriter(function.getContext());
  // Loops get their copies only afterwards, so that no op is made to write into
  // what one carries.
  options.allowReturnAllocsFromLoops = true;
  bufferization::OneShotAnalysisState analysis(function, options);
  if (failed(bufferization::analyzeOp(function, analysis)) ||
      failed(
          bufferization::eliminateEmptyTensors(rewriter, function, analysis)))
    return failure();
  options.allowReturnAllocsFromLoops = false;
  function.walk([&](scf::ForOp loop) { carryInPlace(loop, analysis); });
  function.walk([&](tensor::EmptyOp empty) {
    rewriter.setInsertionPoint(empty);
    rewriter.replaceOpWithNewOp<bufferization::AllocTensorOp>(
        empty, empty.getType(), empty.getDynamicSizes());
  });
  bufferization::BufferizationState state;
  if (failed(bufferization::runOneShotBufferize(function, options, state)))
    return failure();
  if (plain)
    writeResultsDirectly(plain);
  return success();
}

namespace {
struct Bufferize : pluck::impl::BufferizePassBase<Bufferize> {
  using Base::Base;

  void runOnOperation() final {
    for (auto function : getOperation().getOps<FunctionOpInterface>())
      if (!function.isExternal() && (!embedded || usesPluck(function)) &&
          failed(bufferize(function, getOperation(), embedded)))
        return signalPassFailure();
  }
};
} // namespace
