//===- EmitKernels.cpp - Dispatches to kernels ----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/PluckToGPU/SharedKernels.h"
#include "Dialect/Pluck/IR/Internal/Elements.h"
#include "Dialect/Pluck/IR/Internal/TableOps.h"
#include "Kernels/Emitters.h"
#include "Kernels/Tuning/Tunables.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Iterators.h"
#include "pluck/Conversion/Passes.h"

namespace mlir::pluck {
#define GEN_PASS_DEF_EMITKERNELSPASS
#include "pluck/Conversion/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;

static bool isOwnCopy(Operation *op) {
  return marks::kDense.isOn(op) &&
         llvm::all_of(op->getOperandTypes(), [](Type type) {
           return isa<MemRefType>(type) &&
                  isStorable(getElementTypeOrSelf(type));
         });
}

static void emitCopy(kernels::Host &host, Operation *op) {
  bool isDense = marks::kDense.get(op) == true ||
                 llvm::all_of(op->getOperandTypes(), [](Type type) {
                   return cast<MemRefType>(type).getLayout().isIdentity();
                 });
  (isDense ? kernels::emitCopy : kernels::emitStridedCopy)(
      host, op->getOperand(0), op->getOperand(1));
}

/// A kernel can take in arithmetic and control flow on scalars, and loads.
static LogicalResult prepareRegions(Operation *outer) {
  return failure(
      outer
          ->walk([&](Operation *op) -> WalkResult {
            if (isa<arith::SIToFPOp, arith::UIToFPOp>(op))
              widenHalves(op);
            if (op == outer ||
                isa<YieldOp, FaultOp, memref::LoadOp, linalg::IndexOp,
                    linalg::YieldOp, UnrealizedConversionCastOp>(op) ||
                isa_and_present<arith::ArithDialect, math::MathDialect,
                                scf::SCFDialect>(op->getDialect()))
              return success();
            return op->emitOpError("cannot be fused into a kernel");
          })
          .wasInterrupted());
}

static void remarkOnKernels(Operation *op, const SetVector<StringRef> &names) {
  InFlightDiagnostic remark = emitRemark(op->getLoc());
  remark << (names.empty() ? "needs no kernel"
             : names.size() == 1
                 ? "runs as "
                 : "chooses at run time among, or runs in turn: ");
  llvm::interleaveComma(names, remark);
}

static void emit(kernels::Host &host, Operation *op) {
  auto dispatch = dyn_cast<DispatchOp>(op);
  if (marks::kElements.isOn(op))
    return host.getBatch().pickElementOp([&](Operation *picked) {
      kernels::emitElements(host, cast<linalg::GenericOp>(picked));
    });
  if (marks::kProduct.isOn(op))
    return kernels::emitProduct(host, cast<linalg::LinalgOp>(op));
  if (auto scan = dyn_cast<ScanOp>(op))
    return kernels::emitScan(host, scan);
  if (auto insert = dyn_cast<InsertOp>(op))
    return kernels::emitInsert(host, insert);
  if (!dispatch)
    return emitCopy(host, op);
  if (dispatch.computes<StepOp>())
    return kernels::emit<StepOp>(host, dispatch);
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
    llvm::Expected<kernels::Policies> policies =
        kernels::getPolicies(*target, *tune);
    if (!policies) {
      emitError(UnknownLoc::get(&getContext()), toString(policies.takeError()));
      return signalPassFailure();
    }
    SmallVector<Operation *> work;
    WalkResult walk = module.walk([&](Operation *op) -> WalkResult {
      bool computes = isa<DispatchOp, InsertOp, ScanOp>(op) ||
                      marks::kElements.isOn(op) || marks::kProduct.isOn(op);
      if ((computes || isOwnCopy(op) || isa<BatchOp>(op)) &&
          !isa<BatchOp>(op->getParentOp()))
        work.push_back(op);
      if (isa<BatchOp>(op) &&
          llvm::any_of(findOutsideUses(op), [](OpOperand *use) {
            return skipViews(use->get()).getDefiningOp<memref::GetGlobalOp>();
          }))
        return op->emitOpError("reads a constant that has no address; run "
                               "--pluck-pool-constants first");
      if (computes &&
          !cast<DestinationStyleOpInterface>(op).hasPureBufferSemantics())
        return op->emitOpError("is on tensors; run --pluck-bufferize first");
      return computes ? prepareRegions(op) : success();
    });
    if (walk.wasInterrupted())
      return signalPassFailure();
    // The generated C loads a module even if it launches nothing.
    if (work.empty() &&
        (!marks::kProgram.isOn(module) || module.lookupSymbol(kKernelModule)))
      return;

    OpBuilder builder(&getContext());
    module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                    builder.getUnitAttr());
    auto kernelModule =
        gpu::GPUModuleOp::create(builder, module.getLoc(), kKernelModule);
    SymbolTable(module).insert(kernelModule);
    SymbolTable kernelSymbols(kernelModule);
    SharedKernels shared(kernelSymbols);
    SetVector<Operation *> functions;
    for (Operation *op : work) {
      functions.insert(op->getParentWithTrait<OpTrait::IsIsolatedFromAbove>());
      Operation *before = op->getPrevNode();
      {
        kernels::Host host(op, kernelSymbols, *target, *policies, reportFaults);
        emit(host, host.getBatch().getMembers().front());
      }
      SetVector<StringRef> names;
      for (Operation *made = before ? before->getNextNode()
                                    : &op->getBlock()->front();
           made != op; made = made->getNextNode())
        made->walk([&](gpu::LaunchFuncOp launch) {
          shared.add(launch);
          names.insert(launch.getKernelName());
        });
      if (remarks)
        remarkOnKernels(op, names);
      op->erase();
    }
    shared.foldConstantParameters();
    // What was only there for its sizes must not take up workspace.
    IRRewriter rewriter(&getContext());
    for (Operation *function : functions)
      function->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
        if (isa_and_present<memref::MemRefDialect>(op->getDialect()) &&
            op->getNumResults() > 0 && isOpTriviallyDead(op))
          rewriter.eraseOp(op);
      });
  }
};
} // namespace
