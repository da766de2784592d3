//===- BufferizationModels.cpp - Ops onto memrefs -------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/IR/Internal/Elements.h"
#include "Dialect/Pluck/IR/Internal/HostOps.h"
#include "Dialect/Pluck/IR/PublicOps.h"
#include "Dialect/Pluck/Transforms/Buffers.h"
#include "Dialect/Pluck/Transforms/FormDispatches.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/IR/DstBufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "pluck/Dialect/Pluck/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::bufferization;
using namespace mlir::pluck;

static MemRefType getDenseType(Type type) {
  auto shaped = cast<ShapedType>(type);
  return MemRefType::get(shaped.getShape(), shaped.getElementType());
}

/// The buffers of `values`, copied where they are not dense. Scalars pass.
static FailureOr<SmallVector<Value>>
getDenseBuffers(RewriterBase &rewriter, ValueRange values,
                const BufferizationOptions &options, BufferizationState &state,
                bool keepsViews = false) {
  SmallVector<Value> buffers;
  for (Value value : values) {
    FailureOr<Value> buffer = value;
    if (isa<TensorType>(value.getType())) {
      buffer = getBuffer(rewriter, value, options, state);
      if (succeeded(buffer) &&
          !(keepsViews && buffer->getDefiningOp<memref::ReinterpretCastOp>()))
        buffer = castOrReallocMemRefValue(
            rewriter, *buffer, getDenseType(value.getType()), options);
    }
    if (failed(buffer))
      return failure();
    buffers.push_back(*buffer);
  }
  return buffers;
}

/// A strided destination got a dense stand-in among `outputs`, which goes back
/// into it.
static LogicalResult replaceByOutputs(RewriterBase &rewriter,
                                      DestinationStyleOpInterface op,
                                      ValueRange outputs,
                                      const BufferizationOptions &options,
                                      BufferizationState &state) {
  SmallVector<Value> results;
  for (auto [tensor, dense] : llvm::zip(op.getDpsInits(), outputs)) {
    FailureOr<Value> buffer = getBuffer(rewriter, tensor, options, state);
    if (failed(buffer) ||
        (!cast<MemRefType>(buffer->getType()).getLayout().isIdentity() &&
         dense.getType() != buffer->getType() &&
         failed(options.createMemCpy(rewriter, op->getLoc(), dense, *buffer))))
      return failure();
    results.push_back(*buffer);
  }
  replaceOpWithBufferizedValues(rewriter, op, results);
  return success();
}

namespace {
struct DispatchModel
    : DstBufferizableOpInterfaceExternalModel<DispatchModel, DispatchOp> {
  bool bufferizesToMemoryRead(Operation *op, OpOperand &operand,
                              const AnalysisState &) const {
    auto dispatch = cast<DispatchOp>(op);
    unsigned updated = dispatch.countUpdated();
    return updated ? operand.getOperandNumber() >= updated
                   : !dispatch.isDpsInit(&operand);
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    auto dispatch = cast<DispatchOp>(op);
    auto inputs = getDenseBuffers(rewriter, dispatch.getInputs(), options,
                                  state, dispatch.takesViews());
    auto outputs = getDenseBuffers(rewriter, dispatch.getOutputs(), options,
                                   state, dispatch.takesViews());
    if (failed(inputs) || failed(outputs))
      return failure();
    auto lowered = DispatchOp::create(
        rewriter, op->getLoc(), TypeRange(), dispatch.getKind(),
        dispatch.getClauses(), *inputs, *outputs, dispatch.getUnwritten(),
        dispatch.getSoftmaxes());
    lowered->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    for (auto [from, to] : llvm::zip(op->getRegions(), lowered->getRegions()))
      rewriter.inlineRegionBefore(from, to, to.end());

    return replaceByOutputs(rewriter, dispatch, *outputs, options, state);
  }
};

/// For an op that reads its first operand and fills its second, or a part of
/// it.
template <typename OpTy>
struct FillerModel
    : DstBufferizableOpInterfaceExternalModel<FillerModel<OpTy>, OpTy> {
  bool bufferizesToMemoryRead(Operation *, OpOperand &operand,
                              const AnalysisState &) const {
    return operand.getOperandNumber() == 0 || std::is_same_v<OpTy, InsertOp>;
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    auto buffers = getDenseBuffers(rewriter, op->getOperands(), options, state);
    if (failed(buffers))
      return failure();
    auto filler = cast<OpTy>(op);
    auto lowered = OpTy::create(rewriter, op->getLoc(), TypeRange(), *buffers,
                                filler.getProperties());
    for (auto [from, to] : llvm::zip(op->getRegions(), lowered->getRegions()))
      rewriter.inlineRegionBefore(from, to, to.end());
    return replaceByOutputs(rewriter, filler, (*buffers)[1], options, state);
  }
};

/// For an op that only reads its operands.
template <typename Model, typename OpTy>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): no state to misuse.
struct ReaderModel : BufferizableOpInterface::ExternalModel<Model, OpTy> {
  bool bufferizesToMemoryRead(Operation *, OpOperand &,
                              const AnalysisState &) const {
    return true;
  }
  bool bufferizesToMemoryWrite(Operation *, OpOperand &,
                               const AnalysisState &) const {
    return false;
  }
  AliasingValueList getAliasingValues(Operation *, OpOperand &,
                                      const AnalysisState &) const {
    return {};
  }
};

/// An op that writes a buffer is never dead, so on buffers this is not needed.
struct KeepModel : ReaderModel<KeepModel, KeepOp> {
  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &,
                          BufferizationState &) const {
    rewriter.eraseOp(op);
    return success();
  }
};

struct JoinModel : ReaderModel<JoinModel, JoinOp> {
  AliasingValueList getAliasingValues(Operation *op, OpOperand &operand,
                                      const AnalysisState &) const {
    if (operand.getOperandNumber() > 0)
      return {};
    return {{op->getResult(0), BufferRelation::Equivalent}};
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    auto parts = getDenseBuffers(rewriter, op->getOperands(), options, state,
                                 /*keepsViews=*/true);
    if (failed(parts))
      return failure();
    SetVector<Operation *> allocs;
    for (Value part : *parts)
      allocs.insert(skipViews(part).getDefiningOp<memref::AllocOp>());
    Operation *kept = allocs.front();
    if (allocs.contains(nullptr) || llvm::any_of(allocs, [&](Operation *alloc) {
          return alloc->getBlock() != kept->getBlock() ||
                 alloc->getResultTypes() != kept->getResultTypes();
        }))
      return op->emitOpError(
          "requires its parts to lie in empty tensors of one type");
    kept = *llvm::min_element(allocs, std::mem_fn(&Operation::isBeforeInBlock));
    for (Operation *alloc : allocs)
      if (alloc != kept)
        rewriter.replaceOp(alloc, kept);
    replaceOpWithBufferizedValues(rewriter, op, parts->front());
    return success();
  }
};

struct ViewModel : BufferizableOpInterface::ExternalModel<ViewModel, ViewOp> {
  bool bufferizesToMemoryRead(Operation *, OpOperand &,
                              const AnalysisState &) const {
    return false;
  }
  bool bufferizesToMemoryWrite(Operation *, OpOperand &,
                               const AnalysisState &) const {
    return false;
  }
  AliasingValueList getAliasingValues(Operation *op, OpOperand &,
                                      const AnalysisState &) const {
    return {{op->getResult(0), BufferRelation::Unknown}};
  }

  static MemRefType getType(ViewOp view) {
    if (view.getStrides().empty())
      return getDenseType(view.getType());
    SmallVector<int64_t> unknown(view.getType().getRank(),
                                 ShapedType::kDynamic);
    return MemRefType::Builder(getDenseType(view.getType()))
        .setLayout(StridedLayoutAttr::get(view.getContext(),
                                          ShapedType::kDynamic, unknown));
  }
  FailureOr<BufferLikeType> getBufferType(Operation *op, Value,
                                          const BufferizationOptions &,
                                          const BufferizationState &,
                                          SmallVector<Value> &) const {
    return cast<BufferLikeType>(getType(cast<ViewOp>(op)));
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    auto view = cast<ViewOp>(op);
    FailureOr<Value> source =
        getBuffer(rewriter, view.getSource(), options, state);
    if (failed(source))
      return failure();
    SmallVector<OpFoldResult> sizes = getMixedValues(
        view.getType().getShape(), getDynamicSizes(view), rewriter);
    ValueRange strides = view.getStrides();
    replaceOpWithBufferizedValues(
        rewriter, op,
        strides.empty() ? reshapeBuffer(rewriter, op->getLoc(), *source,
                                        getType(view), sizes)
                        : memref::ReinterpretCastOp::create(
                              rewriter, op->getLoc(), getType(view), *source,
                              strides.front(), sizes,
                              SmallVector<OpFoldResult>(strides.drop_front()))
                              .getResult());
    return success();
  }

  static SmallVector<Value> getDynamicSizes(ViewOp view) {
    SmallVector<Value> sizes;
    for (auto [size, known] :
         llvm::zip(view.getSizes(), view.getType().getShape()))
      if (ShapedType::isDynamic(known))
        sizes.push_back(size);
    return sizes;
  }
};

template <typename OpTy>
struct OperatorModel : ReaderModel<OperatorModel<OpTy>, OpTy> {
  bool bufferizesToAllocation(Operation *, Value) const { return true; }
  FailureOr<BufferLikeType> getBufferType(Operation *, Value value,
                                          const BufferizationOptions &,
                                          const BufferizationState &,
                                          SmallVector<Value> &) const {
    return cast<BufferLikeType>(getDenseType(value.getType()));
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    auto publicOp = cast<OperatorInterface>(op);
    auto inputs = getDenseBuffers(rewriter, op->getOperands(), options, state);
    if (failed(inputs))
      return failure();
    SmallVector<Value> outputs;
    for (auto [type, sizes] : llvm::zip(op->getResultTypes(),
                                        reifyResultSizes(rewriter, publicOp))) {
      FailureOr<Value> buffer =
          options.createAlloc(rewriter, op->getLoc(), getDenseType(type),
                              decomposeMixedValues(sizes).second);
      if (failed(buffer))
        return failure();
      outputs.push_back(*buffer);
    }
    if (op->hasTrait<UpdatesTable>())
      for (auto [old, output] : llvm::zip(*inputs, outputs))
        if (failed(options.createMemCpy(rewriter, op->getLoc(), old, output)))
          return failure();
    buildDispatch(rewriter, publicOp, *inputs, outputs);
    replaceOpWithBufferizedValues(rewriter, op, outputs);
    return success();
  }
};
} // namespace

void pluck::registerBufferizationModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, PluckDialect *) {
    DispatchOp::attachInterface<DispatchModel>(*context);
    CollectiveOp::attachInterface<FillerModel<CollectiveOp>>(*context);
    ScanOp::attachInterface<FillerModel<ScanOp>>(*context);
    InsertOp::attachInterface<FillerModel<InsertOp>>(*context);
    JoinOp::attachInterface<JoinModel>(*context);
    KeepOp::attachInterface<KeepModel>(*context);
    ViewOp::attachInterface<ViewModel>(*context);
    forEachPublicOp([&]<typename OpTy>() {
      OpTy::template attachInterface<OperatorModel<OpTy>>(*context);
    });
  });
}
