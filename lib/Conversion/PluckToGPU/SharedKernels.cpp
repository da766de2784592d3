//===- SharedKernels.cpp - One kernel for ops that are alike --------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/PluckToGPU/SharedKernels.h"
#include "Analysis/Fingerprint.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::pluck;

void SharedKernels::add(gpu::LaunchFuncOp launch) {
  auto kernel = symbols.lookup<gpu::GPUFuncOp>(launch.getKernelName());
  std::string fingerprint = getFingerprint(kernel);
  // Its arrays in shared memory are globals that are named after it.
  SetVector<Operation *> arrays;
  kernel.walk([&](LLVM::AddressOfOp address) {
    auto global = symbols.lookup<LLVM::GlobalOp>(address.getGlobalName());
    if (global.getName().starts_with((kernel.getName() + "_").str()) &&
        arrays.insert(global))
      llvm::raw_string_ostream(fingerprint) << global.getGlobalType();
  });
  gpu::GPUFuncOp kept =
      byFingerprint.try_emplace(fingerprint, kernel).first->second;
  launches[kept].push_back(launch);
  if (kept == kernel)
    return;
  launch.setKernelAttr(
      SymbolRefAttr::get(launch.getKernelModuleName(),
                         FlatSymbolRefAttr::get(kept.getNameAttr())));
  symbols.erase(kernel);
  for (Operation *array : arrays)
    symbols.erase(array);
}

void SharedKernels::foldConstantParameters() {
  for (auto &[kernel, all] : launches)
    for (unsigned i = kernel.getNumArguments(); i-- > 0;) {
      auto getConstant = [&](gpu::LaunchFuncOp launch) -> TypedAttr {
        auto op = launch.getKernelOperand(i).getDefiningOp<arith::ConstantOp>();
        return op ? op.getValue() : nullptr;
      };
      TypedAttr constant = getConstant(all.front());
      if (!constant || !llvm::all_equal(llvm::map_range(all, getConstant)))
        continue;
      OpBuilder builder(kernel.getBody());
      kernel.getArgument(i).replaceAllUsesWith(
          arith::ConstantOp::create(builder, kernel.getLoc(), constant));
      (void)kernel.eraseArgument(i);
      for (gpu::LaunchFuncOp launch : all)
        launch.getKernelOperandsMutable().erase(i);
    }
}
