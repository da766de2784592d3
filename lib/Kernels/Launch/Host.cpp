//===- Host.cpp - The host code around kernels ----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// `Host` builds the code that takes an op's place: arithmetic on sizes, scratch
// buffers, and launches. `launch` makes a `gpu.func`, lets the caller fill it,
// and emits the `gpu.launch_func` in a loop over grids of up to 2^30 blocks. So
// an empty launch is skipped and a huge one is split. A memref enters a kernel
// as a bare `noalias` pointer, and a small constant as a global of its module.
//
// This is infrastructure, with no kernel of its own.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Launch/Kernel.h"

#include "Dialect/Pluck/IR/Internal/Assert.h"
#include "Dialect/Pluck/IR/Internal/Elements.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::pluck::kernels {

/// Below the limit of a grid, and a multiple of every cluster's size.
static constexpr int64_t kMaxGrid = int64_t(1) << 30;

Host::Host(Operation *op, SymbolTable &kernels, const Chip &chip,
           const Policies &policies, bool reportFaults)
    : ReplacementBuilder(op, reportFaults), kernels(kernels), chip(chip),
      policies(policies), batch(*this, op), isActive(boolean(true)) {}

void Host::when(const Pred &condition, function_ref<void()> then,
                function_ref<void()> otherwise) {
  if (!batch.varies(condition.get()))
    return Builder::when(condition, then, otherwise);
  Pred outer = std::exchange(isActive, isActive & condition);
  then();
  isActive = outer & !condition;
  if (otherwise)
    otherwise();
  isActive = outer;
}

void Host::repeatFor(const Int &count, function_ref<void(const Int &)> body) {
  loop<Int>(0, batch.most(count), 1, [&](const Int &i) {
    when(batch.varies(count.get()) ? i < count : boolean(true),
         [&] { body(i); });
  });
}

Int Host::dim(Value memref, int64_t dimension) {
  return getDim(*this, memref, dimension);
}

SmallVector<Int> Host::getViewLayout(Value memref) {
  return kernels::getViewLayout(*this, memref);
}

Int Host::getRowStride(Value memref) {
  SmallVector<Int> layout = getViewLayout(memref);
  return layout.empty()
             ? dim(memref, cast<MemRefType>(memref.getType()).getRank() - 1)
             : layout[layout.size() - 2];
}

Int Host::product(Value memref, int64_t begin, int64_t end) {
  Int result = i64(1);
  for (int64_t i = begin; i < end; ++i)
    result *= dim(memref, i);
  return result;
}

Int Host::elements(Value memref) {
  return product(memref, 0, cast<MemRefType>(memref.getType()).getRank());
}

Int Host::sizeClause(Value value, IntegerAttr literal) {
  return value ? Int(*this, value).to(64) : i64(literal.getInt());
}

Int Host::getAddress(Value memref) {
  if (Value picked = Batch::getPickedAddress(memref))
    return {*this, picked};
  return Int(*this,
             memref::ExtractAlignedPointerAsIndexOp::create(*this, memref))
      .to(64);
}

Pred Host::isAligned(Value memref, int bytes) {
  memref = skipViews(memref);
  // Constants are aligned, in a pool too.
  if (auto view = memref.getDefiningOp<memref::ViewOp>();
      (view ? view.getSource() : memref).getDefiningOp<memref::GetGlobalOp>())
    return boolean(true);
  return (getAddress(memref) & (bytes - 1)) == 0;
}

Pred Host::haveSameRows(Value memref, Value other) {
  int64_t rank = cast<MemRefType>(memref.getType()).getRank();
  auto getLayout = [&](Value array) {
    SmallVector<Int> layout = getViewLayout(array);
    if (layout.empty())
      layout = llvm::map_to_vector(llvm::seq(rank + 1), [&](int64_t i) {
        return i == 0 ? i64(0) : product(array, i, rank);
      });
    return layout;
  };
  SmallVector<Int> first = getLayout(memref), second = getLayout(other);
  Pred same =
      boolean(skipViews(memref) == skipViews(other)) & (first[0] == second[0]);
  if (same.known() != 1)
    same = getAddress(skipViews(memref)) + first[0] * getStoredBytes(memref) ==
           getAddress(skipViews(other)) + second[0] * getStoredBytes(other);
  for (int64_t i = 0; i < rank - 1; ++i)
    same &= (first[i + 1] == second[i + 1]) | (dim(memref, i) == 1);
  return same;
}

IntegerType Host::getCountType(const Int &limit) {
  return getIntegerType(limit.known().value_or(INT64_MAX) <= INT32_MAX ? 32
                                                                       : 64);
}

Value Host::scratch(Type element, const Int &count) {
  return count.known() == 0 ? nullptr : batch.allocate(element, count);
}

std::pair<gpu::GPUFuncOp, SmallVector<Value>>
Host::buildKernel(const Twine &name, const Launch &shape, const Int &firstBlock,
                  function_ref<void(Kernel &)> body) {
  OpBuilder detached(getContext());
  auto function = gpu::GPUFuncOp::create(detached, getLoc(), name.str(),
                                         getFunctionType({}, {}));
  function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), getUnitAttr());
  kernels.insert(function);

  auto maxThreads =
      static_cast<int32_t>(shape.threads.known().value_or(shape.maxThreads));
  PLUCK_ASSERT(maxThreads % kWarpSize == 0 && maxThreads <= 1024,
               "a block must be whole warps, and 32 at most");
  PLUCK_ASSERT(
      llvm::is_contained({1, 2, 4, 8}, shape.cluster.known().value_or(1)),
      "a cluster must have 1, 2, 4 or 8 blocks");
  PLUCK_ASSERT(chip.hasClusters || shape.cluster.known() == 1,
               "the chip has no clusters");
  function->setAttr(NVVM::NVVMDialect::getMaxntidAttrName(),
                    getDenseI32ArrayAttr({maxThreads, 1, 1}));
  if (shape.residentThreads)
    function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                      getI32IntegerAttr(std::clamp(
                          shape.residentThreads / maxThreads, 1, 16)));

  Kernel kernel(*this, function, shape, firstBlock);
  body(kernel);
  Int dynamicBytes = roundUp(firstBlock.like(shape.sharedBytes), kSharedUnit);
  PLUCK_ASSERT(
      kernel.staticSharedBytes + dynamicBytes.known().value_or(0) <=
          (chip.hasWarpgroups ? kWarpgroupSharedBytes : chip.maxSharedBytes),
      "a block takes more shared memory than the chip has");
  if (dynamicBytes.known() != 0)
    marks::kMaxSharedBytes.set(
        function, dynamicBytes.known().value_or(chip.maxSharedBytes -
                                                kernel.staticSharedBytes));
  gpu::ReturnOp::create(kernel);
  kernel.normalize();
  return {function, kernel.operands};
}

void Host::forEachGrid(const Int &blocks,
                       function_ref<void(const Int &)> body) {
  loop<Int>(0, blocks, kMaxGrid, body);
}

void Host::launchGrid(gpu::GPUFuncOp kernel, const Launch &shape,
                      const Int &firstBlock, ValueRange operands) {
  Int dynamicBytes = roundUp(firstBlock.like(shape.sharedBytes), kSharedUnit);
  Value one = index(1).get();
  auto along = [&](const Int &x) {
    return gpu::KernelDim3{firstBlock.like(x).to(getIndexType()).get(), one,
                           one};
  };
  std::optional<gpu::KernelDim3> cluster;
  if (shape.cluster.known() != 1)
    cluster = along(shape.cluster);
  Value sharedBytes;
  if (dynamicBytes.known() != 0)
    sharedBytes = dynamicBytes.to(32).get();
  gpu::LaunchFuncOp::create(*this, kernel,
                            along(min(shape.blocks - firstBlock, kMaxGrid)),
                            along(shape.threads), sharedBytes, operands, Type(),
                            ValueRange(), cluster);
}

void Host::launch(const Twine &name, const Launch &shape,
                  function_ref<void(Kernel &)> body) {
  if (!batch.isShared())
    return forEachGrid(shape.blocks, [&](const Int &firstBlock) {
      auto [kernel, operands] = buildKernel(name, shape, firstBlock, body);
      launchGrid(kernel, shape, firstBlock, operands);
    });
  PLUCK_ASSERT(shape.threads.known() && shape.cluster.known() == 1,
               "members must have blocks of one size, and no clusters");
  if (shape.blocks.known() == 0)
    return;
  // The grid holds all members' blocks, so its size is not known.
  Launch own = shape;
  own.blocks = batch.getBlockShift();
  auto [kernel, operands] = buildKernel(name, own, batch.getBlockShift(), body);
  own.blocks = select(isActive, i64(0).like(shape.blocks), 0);
  batch.launch(kernel, operands, own);
}

void Host::launchEach(const Twine &name, const Int &count,
                      function_ref<void(Kernel &, const Int &)> body,
                      int threads) {
  launch(name, {ceilDiv(count, threads), threads}, [&](Kernel &k) {
    k.when(k.globalThread() < k.arg(count), [&] { body(k, k.globalThread()); });
  });
}

Buffer Kernel::importBuffer(Value memref, bool written) {
  if (!memref)
    return {};
  Type element =
      getStorageType(cast<MemRefType>(memref.getType()).getElementType());
  memref = skipViews(memref);
  if (auto global = memref.getDefiningOp<memref::GetGlobalOp>())
    return importConstant(global, element);
  if (!parameters.contains(memref)) {
    Type type = LLVM::LLVMPointerType::get(
        getContext(), static_cast<unsigned>(Space::Global));
    Value pointer = import(
        LLVM::IntToPtrOp::create(host, type, host.getAddress(memref).get()));
    parameters[memref] = pointer;
    unsigned number = cast<BlockArgument>(pointer).getArgNumber();
    function.setArgAttr(number, LLVM::LLVMDialect::getNoAliasAttrName(),
                        getUnitAttr());
    if (!written)
      function.setArgAttr(number, LLVM::LLVMDialect::getReadonlyAttrName(),
                          getUnitAttr());
  }
  return {*this, parameters[memref], element};
}

/// A constant tensor becomes a global of the kernels' module.
Buffer Kernel::importConstant(Operation *getGlobalOp, Type element) {
  auto global = SymbolTable::lookupNearestSymbolFrom<memref::GlobalOp>(
      host.kernels.getOp()->getParentOp(),
      cast<memref::GetGlobalOp>(getGlobalOp).getNameAttr());
  auto data = cast<DenseElementsAttr>(global.getInitialValueAttr());
  unsigned width = element.getIntOrFloatBitWidth();
  SmallVector<APInt> numbers;
  if (isa<FloatType>(data.getElementType()))
    data = data.bitcast(element);
  for (const APInt &number : data.getValues<APInt>())
    numbers.push_back(number.zext(width));
  // PTX has no empty arrays.
  numbers.resize(std::max<size_t>(numbers.size(), 1), APInt(width, 0));
  auto count = static_cast<int64_t>(numbers.size());
  return getGlobal(
      global.getName(), Space::Global, element, count,
      DenseElementsAttr::get(RankedTensorType::get({count}, element), numbers),
      /*isExternal=*/false);
}

} // namespace mlir::pluck::kernels
