//===- PluckToLinalg.cpp - The portable lowering --------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/PluckToLinalg/Lowerings.h"
#include "Dialect/Pluck/IR/AttentionOperands.h"
#include "Dialect/Pluck/IR/Internal/DispatchOps.h"
#include "Dialect/Pluck/IR/PublicOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SparseTensor/IR/SparseTensor.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "pluck/Conversion/Passes.h"

namespace mlir::pluck {
#define GEN_PASS_DEF_CONVERTPLUCKTOLINALGPASS
#include "pluck/Conversion/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;

template <typename OpTy>
static SmallVector<Tensor> lower(TensorBuilder &b, OpTy op) {
  if constexpr (kIsTableOp<OpTy>) {
    BagOperands operands = BagOperands::of(op);
    if (OpTy::template hasTrait<UpdatesTable>())
      for (auto [old, type] :
           llvm::zip(std::array{&operands.table, &operands.update.state},
                     op->getResultTypes()))
        *old = b.createOrFold<tensor::CastOp>(type, *old);
    return lowerTableOp<OpTy>(b, operands, op);
  } else {
    return lowerToLinalg(b, op);
  }
}

namespace {
template <typename OpTy>
struct Lower : OpRewritePattern<OpTy> {
  Lower(MLIRContext *context, const ConvertPluckToLinalgPassOptions &options)
      : OpRewritePattern<OpTy>(context), options(options) {}

  LogicalResult matchAndRewrite(OpTy op,
                                PatternRewriter &rewriter) const final {
    if (llvm::any_of(op->getOperandTypes(), llvm::IsaPred<MemRefType>))
      return rewriter.notifyMatchFailure(op, "it is already on memrefs");
    rewriter.replaceOp(
        op, buildBefore(rewriter, op, options.reportFaults,
                        [&](TensorBuilder &b) -> SmallVector<Value> {
                          b.prefetches = options.prefetch;
                          if constexpr (std::is_same_v<OpTy, FaultOp>) {
                            if (b.reportsFaults())
                              b.reportFault(b.boolean(true), 0,
                                            Int(b, op.getPosition()),
                                            Int(b, op.getValue()));
                            return {op.getSubstitute()};
                          } else {
                            return llvm::map_to_vector(
                                lower(b, op), std::mem_fn(&Tensor::get));
                          }
                        }));
    return success();
  }

  ConvertPluckToLinalgPassOptions options;
};
} // namespace

/// The arrays stay the matrix's own, for upstream's sparsifier to lower.
static LogicalResult lowerPattern(CSRPatternOp op, PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value arrays[] = {
      sparse_tensor::ToPositionsOp::create(b, op.getMatrix(), 1),
      sparse_tensor::ToCoordinatesOp::create(b, op.getMatrix(), 1)};
  for (auto [array, result] : llvm::zip(arrays, op.getResults())) {
    auto type = cast<RankedTensorType>(result.getType());
    array = bufferization::ToTensorOp::create(
        b, memref::getTensorTypeFromMemRefType(array.getType()), array,
        /*restrict=*/true, /*writable=*/false);
    if (getElementTypeOrSelf(array).isIndex())
      array = arith::IndexCastOp::create(b, type.clone(ShapedType::kDynamic),
                                         array);
    array = viewAsPattern(b, array, type);
  }
  rewriter.replaceOp(op, arrays);
  return success();
}

static void populatePatterns(RewritePatternSet &patterns,
                             const ConvertPluckToLinalgPassOptions &options) {
  forEachPublicOp([&]<typename OpTy>() {
    patterns.add<Lower<OpTy>>(patterns.getContext(), options);
  });
  patterns.add(lowerPattern);
  patterns.add<Lower<FaultOp>, Lower<InsertOp>, Lower<ScanOp>, Lower<StepOp>>(
      patterns.getContext(), options);
}

namespace {
struct ConvertPluckToLinalg
    : pluck::impl::ConvertPluckToLinalgPassBase<ConvertPluckToLinalg> {
  using Base::Base;

  void runOnOperation() final {
    ModuleOp module = getOperation();
    if (reportFaults && !module.lookupSymbol(kReportFaultFunction)) {
      auto builder = OpBuilder::atBlockBegin(module.getBody());
      SmallVector<Type> inputs(3, builder.getI64Type());
      func::FuncOp::create(builder, module.getLoc(), kReportFaultFunction,
                           builder.getFunctionType(inputs, {}))
          .setPrivate();
    }
    RewritePatternSet patterns(&getContext());
    populatePatterns(patterns, {reportFaults, prefetch});
    walkAndApplyPatterns(module, std::move(patterns));
    module.walk<WalkOrder::PreOrder>([&](Operation *op) {
      SmallVector<Operation *> members = {op};
      if (auto batch = dyn_cast<BatchOp>(op))
        members = llvm::to_vector(llvm::make_pointer_range(*batch.getBody()));
      if (!isTableOp(members.front()) || getBatchKey(members.front()).empty())
        return WalkResult::advance();
      lowerBatch(op, members, reportFaults, prefetch);
      op->erase();
      return WalkResult::skip();
    });
  }
};
} // namespace

void pluck::populatePluckToLinalgPatterns(RewritePatternSet &patterns,
                                          bool reportFaults) {
  populatePatterns(patterns, {reportFaults});
}
