//===- EmitKernels.cpp - Dispatches to kernels ----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/IR/PublicOps.h"
#include "Kernels/Emitters.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "pluck/Conversion/Passes.h"

namespace mlir::pluck {
#define GEN_PASS_DEF_EMITKERNELSPASS
#include "pluck/Conversion/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;

static bool isDenseCopy(Operation *op) {
  return isa<memref::CopyOp>(op) &&
         llvm::all_of(op->getOperandTypes(), [](Type type) {
           auto memref = dyn_cast<MemRefType>(type);
           return memref && memref.getLayout().isIdentity() &&
                  isStorable(memref.getElementType());
         });
}

/// A kernel can take in arithmetic on signless scalars, and loads.
static LogicalResult checkRegions(DispatchOp dispatch) {
  for (Region &region : dispatch->getRegions())
    for (Operation &op : region.getOps())
      if (!isa<YieldOp, memref::LoadOp>(op) &&
          !isa<arith::ArithDialect, math::MathDialect>(op.getDialect()))
        return op.emitOpError("cannot be fused into a kernel");
  return success();
}

static void emit(kernels::Host &host, Operation *op) {
  auto dispatch = dyn_cast<DispatchOp>(op);
  if (!dispatch)
    return kernels::emitCopy(host, op->getOperand(0), op->getOperand(1));
  forEachPublicOp([&]<typename OpTy>() {
    if (dispatch.computes<OpTy>())
      kernels::emit<OpTy>(host, dispatch);
  });
}

namespace {
struct EmitKernels : pluck::impl::EmitKernelsPassBase<EmitKernels> {
  using Base::Base;

  void runOnOperation() final {
    ModuleOp module = getOperation();
    const Chip *target = lookupChip(chip);
    if (!target) {
      module.emitError() << "requires a chip among " << listChips()
                         << ", but found '" << chip << "'";
      return signalPassFailure();
    }
    SmallVector<Operation *> work;
    WalkResult walk = module.walk([&](Operation *op) -> WalkResult {
      auto dispatch = dyn_cast<DispatchOp>(op);
      if (dispatch || isDenseCopy(op))
        work.push_back(op);
      if (dispatch && !dispatch.hasPureBufferSemantics())
        return op->emitOpError("is on tensors; run --pluck-bufferize first");
      return dispatch ? checkRegions(dispatch) : success();
    });
    if (walk.wasInterrupted())
      return signalPassFailure();

    OpBuilder builder(&getContext());
    module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                    builder.getUnitAttr());
    auto kernelModule =
        gpu::GPUModuleOp::create(builder, module.getLoc(), "pluck_kernels");
    SymbolTable(module).insert(kernelModule);
    SymbolTable kernelSymbols(kernelModule);
    for (Operation *op : work) {
      {
        kernels::Host host(op, kernelSymbols, *target, reportFaults);
        emit(host, op);
      }
      op->erase();
    }
  }
};
} // namespace
