//===- TensorMap.cpp - An array, described for TMA ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// This is infrastructure, with no kernel of its own.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Launch/TensorMap.h"
#include "Dialect/Pluck/IR/Internal/Elements.h"
#include "Dialect/Pluck/IR/Internal/HostOps.h"
#include "Dialect/Pluck/IR/Internal/Marks.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::pluck::kernels {

static constexpr int64_t kMapBytes = 128, kMapAlignment = 64;

TensorMap::TensorMap(Host &host, Value memref, int boxRows)
    : isMade(host.boolean(false)) {
  auto module = host.kernels.getOp()->getParentOfType<ModuleOp>();
  if (!marks::kProgram.isOn(module) ||
      skipViews(memref).getDefiningOp<memref::GetGlobalOp>())
    return;

  // The address, the sizes and the strides in bytes, each from the inside out.
  SmallVector<Int> layout = host.getViewLayout(memref);
  SmallVector<Int> numbers = {host.getAddress(skipViews(memref)) +
                              (layout.empty() ? 0 : 2 * layout.front())};
  isMade = host.boolean(true);
  for (int i : {3, 2, 1, 0}) {
    numbers.push_back(host.dim(memref, i));
    isMade &= (numbers.back() > 0) & (numbers.back() <= INT32_MAX);
  }
  for (int i : {2, 1, 0}) {
    Int stride =
        layout.empty() ? host.product(memref, i + 1, 4) : layout[i + 1];
    numbers.push_back(2 * select(host.dim(memref, i) == 1, numbers[1], stride));
    isMade &= (numbers.back() > 0) & (numbers.back() < int64_t{1} << 40);
  }
  numbers.push_back(host.i64(boxRows));

  bytes = LLVM::AllocaOp::create(host, host.getType<LLVM::LLVMPointerType>(),
                                 host.getI8Type(), host.i64(kMapBytes).get());
  SmallVector<Value> operands = {bytes};
  for (const Int &number : numbers)
    operands.push_back(number.get());
  if (!module.lookupSymbol(kTensorMapFunction)) {
    auto builder = OpBuilder::atBlockBegin(module.getBody());
    func::FuncOp::create(builder, module.getLoc(), kTensorMapFunction,
                         builder.getFunctionType(ValueRange(operands), {}))
        .setPrivate();
  }
  host.when(isMade, [&] {
    func::CallOp::create(host, kTensorMapFunction, TypeRange(), operands);
  });
}

void TensorMap::startCopy(Kernel &k, const Buffer &to,
                          ArrayRef<UInt> coordinates,
                          const Buffer &mbarrier) const {
  auto parameter = cast<BlockArgument>(k.import(bytes));
  for (auto [name, value] :
       {std::pair(LLVM::LLVMDialect::getDereferenceableAttrName(), kMapBytes),
        std::pair(LLVM::LLVMDialect::getAlignAttrName(), kMapAlignment)})
    k.function.setArgAttr(parameter.getArgNumber(), name,
                          k.getI64IntegerAttr(value));
  // The form for the block's own memory would need a driver of CUDA 12.8.
  Value inCluster = LLVM::AddrSpaceCastOp::create(
      k,
      k.getType<LLVM::LLVMPointerType>(static_cast<unsigned>(Space::Cluster)),
      to.get());
  NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
      k, inCluster, parameter,
      llvm::map_to_vector(coordinates, [](const UInt &x) { return x.get(); }),
      mbarrier.get(), ValueRange(), Value(), Value(), NVVM::TMALoadMode::TILE,
      /*isCTAOnly=*/false, NVVM::CTAGroupKindAttr(), Value());
}

} // namespace mlir::pluck::kernels
