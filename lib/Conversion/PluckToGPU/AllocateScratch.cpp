//===- AllocateScratch.cpp - Scratch in device memory ---------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "pluck/Conversion/Passes.h"

namespace mlir::pluck {
#define GEN_PASS_DEF_ALLOCATESCRATCHPASS
#include "pluck/Conversion/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;

namespace {
struct Uses {
  bool reachesKernel = false, escapes = false, isFreed = false;
};
} // namespace

/// Follows the buffer through its views, and its address into launches.
static void findUses(Value value, Uses &uses) {
  for (Operation *user : value.getUsers()) {
    if (auto launch = dyn_cast<gpu::LaunchFuncOp>(user))
      uses.reachesKernel |= launch.getKernelModuleName().getValue().starts_with(
          pluck::kKernelModule);
    else if (isa<ViewLikeOpInterface, CastOpInterface,
                 memref::ExtractStridedMetadataOp,
                 memref::ExtractAlignedPointerAsIndexOp, LLVM::IntToPtrOp>(
                 user))
      findUses(user->getResult(0), uses);
    else if (isa<memref::DeallocOp>(user))
      uses.isFreed = true;
    else if (isa<BaseMemRefType>(value.getType()))
      uses.escapes |=
          !isa<MemoryEffectOpInterface>(user) ||
          user->mightHaveTrait<OpTrait::IsTerminator>() ||
          llvm::any_of(user->getResultTypes(), llvm::IsaPred<ShapedType>);
  }
}

/// Upstream lowers only the asynchronous forms of `gpu.alloc` and
/// `gpu.dealloc`.
static void runAndWait(ImplicitLocOpBuilder &builder,
                       function_ref<Value(Value)> build) {
  Type token = builder.getType<gpu::AsyncTokenType>();
  Value done =
      build(gpu::WaitOp::create(builder, token, ValueRange()).getAsyncToken());
  gpu::WaitOp::create(builder, Type(), done);
}

namespace {
struct AllocateScratch : pluck::impl::AllocateScratchPassBase<AllocateScratch> {
  void runOnOperation() final {
    getOperation().walk([](memref::AllocOp alloc) {
      Uses uses;
      findUses(alloc, uses);
      if (!uses.reachesKernel || uses.isFreed)
        return;
      ImplicitLocOpBuilder builder(alloc.getLoc(), alloc);
      Value buffer;
      runAndWait(builder, [&](Value token) {
        auto onDevice = gpu::AllocOp::create(
            builder, alloc.getType(), token.getType(), token,
            alloc.getDynamicSizes(), alloc.getSymbolOperands());
        buffer = onDevice.getMemref();
        return onDevice.getAsyncToken();
      });
      builder.setInsertionPoint(&alloc->getBlock()->back());
      if (!uses.escapes && alloc->getParentRegion()->hasOneBlock())
        runAndWait(builder, [&](Value token) {
          return gpu::DeallocOp::create(builder, token.getType(), token, buffer)
              .getAsyncToken();
        });
      alloc.replaceAllUsesWith(buffer);
      alloc.erase();
    });
  }
};
} // namespace
