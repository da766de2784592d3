//===- Kernel.cpp - The body of a kernel ----------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// `Kernel` builds the body of a `gpu.func`, whose grid and blocks have one
// dimension. A host value becomes a parameter when the body first uses it, and
// `normalize` then puts the parameters and the pure ops in a fixed order. Each
// static array in shared memory is a global, padded to a multiple of 16 bytes.
// The first thread to meet a fault claims the record by compare-and-swap, and
// writes the site last.
//
// This is infrastructure, with no kernel of its own.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Launch/Kernel.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mlir::pluck::kernels {

Kernel::Kernel(Host &host, gpu::GPUFuncOp function, const Launch &shape,
               const Int &firstBlock)
    : Builder(function.getLoc(), function.getBody()), host(host),
      function(function) {
  IntegerAttr bound =
      getIndexAttr(shape.threads.known().value_or(shape.maxThreads));
  threadIndex =
      UInt(*this, gpu::ThreadIdOp::create(*this, gpu::Dimension::x, bound))
          .to(32);
  threadCount =
      shape.threads.known()
          ? u32(bound.getInt())
          : UInt(*this,
                 gpu::BlockDimOp::create(*this, gpu::Dimension::x, bound))
                .to(32);
  // The bound lets LLVM divide the block's number in 32 bits.
  bound = getIndexAttr(
      std::min<int64_t>(shape.blocks.known().value_or(INT32_MAX), INT32_MAX));
  blockIndex =
      UInt(*this, gpu::BlockIdOp::create(*this, gpu::Dimension::x, bound))
          .to(64);
  blockIndex += UInt(arg(firstBlock));
}

namespace {
/// Names one of the host values that the same pure ops compute.
class Representatives {
public:
  Value get(Value value) {
    Operation *op = value.getDefiningOp();
    if (!op || op->getNumResults() != 1 ||
        !(isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) ||
          isa<memref::DimOp, memref::ExtractAlignedPointerAsIndexOp>(op)))
      return value;
    if (Value known = byValue.lookup(value))
      return known;
    std::vector<const void *> key = {
        op->getName().getAsOpaquePointer(),
        op->getAttrDictionary().getAsOpaquePointer(),
        value.getType().getAsOpaquePointer()};
    for (Value operand : op->getOperands())
      key.push_back(get(operand).getAsOpaquePointer());
    return byValue[value] = byForm.try_emplace(key, value).first->second;
  }

private:
  DenseMap<Value, Value> byValue;
  std::map<std::vector<const void *>, Value> byForm;
};
} // namespace

void Kernel::normalize() {
  Block &body = function.front();
  // LLVM shares the work on two parameters only if they are one.
  Representatives representatives;
  DenseMap<Value, Value> firstParameters;
  for (auto [operand, parameter] : llvm::zip(operands, body.getArguments())) {
    auto [first, isNew] =
        firstParameters.try_emplace(representatives.get(operand), parameter);
    if (!isNew && !operand.getDefiningOp<arith::ConstantOp>())
      parameter.replaceAllUsesWith(first->second);
  }
  sortPureOps(body.begin(), body.end());

  // The parameters that are used, in the order of their first uses.
  SetVector<BlockArgument> used;
  body.walk<WalkOrder::PreOrder>([&](Operation *op) {
    for (Value operand : op->getOperands())
      if (auto argument = dyn_cast<BlockArgument>(operand);
          argument && argument.getOwner() == &body)
        used.insert(argument);
  });
  SmallVector<Value> unsorted = std::exchange(operands, {});
  SmallVector<DictionaryAttr> attributes;
  for (BlockArgument argument : used) {
    operands.push_back(unsorted[argument.getArgNumber()]);
    attributes.push_back(function.getArgAttrDict(argument.getArgNumber()));
    argument.replaceAllUsesWith(body.addArgument(argument.getType(), getLoc()));
  }
  body.eraseArguments(0, unsorted.size());
  function.setFunctionType(getFunctionType(body.getArgumentTypes(), {}));
  function.removeArgAttrsAttr();
  function.setAllArgAttrs(attributes);
}

Value Kernel::import(Value hostValue) {
  if (auto constant = hostValue.getDefiningOp<arith::ConstantOp>())
    return clone(*constant)->getResult(0);
  Value &parameter = parameters[hostValue];
  if (!parameter)
    parameter = addParameter(hostValue);
  return parameter;
}

Value Kernel::addParameter(Value hostValue) {
  operands.push_back(hostValue);
  (void)function.insertArgument(function.getNumArguments(), hostValue.getType(),
                                {}, getLoc());
  return function.getArguments().back();
}

Buffer Kernel::getGlobal(StringRef name, Space space, Type element,
                         int64_t count, Attribute initial, bool isExternal) {
  auto global = host.kernels.lookup<LLVM::GlobalOp>(name);
  if (!global) {
    OpBuilder detached(getContext());
    global = LLVM::GlobalOp::create(
        detached, getLoc(), LLVM::LLVMArrayType::get(element, count),
        /*isConstant=*/initial && !isExternal,
        isExternal ? LLVM::Linkage::External : LLVM::Linkage::Internal, name,
        initial, /*alignment=*/16, static_cast<unsigned>(space));
    host.kernels.insert(global,
                        host.kernels.getOp()->getRegion(0).front().begin());
  }
  // At the kernel's start, so that the buffer outlives the branch that made it.
  InsertionGuard guard(*this);
  setInsertionPointToStart(&function.front());
  return {*this, LLVM::AddressOfOp::create(*this, global), element};
}

Buffer Kernel::shared(Type element, int count) {
  std::string name =
      (function.getName() + "_shared" + Twine(staticSharedBytes)).str();
  int64_t each = Buffer(*this, nullptr, element).getElementBytes();
  int64_t bytes =
      llvm::divideCeilSigned(count * each, kSharedUnit) * kSharedUnit;
  staticSharedBytes += static_cast<int>(bytes);
  return getGlobal(name, Space::Shared, element, bytes / each, {},
                   /*isExternal=*/false);
}

Buffer Kernel::dynamicShared() {
  // `gpu.dynamic_shared_memory` would become a static array of one byte.
  return getGlobal("pluck_shared", Space::Shared, getI8Type(), 0, {},
                   /*isExternal=*/true);
}

Buffer Kernel::swizzledShared() {
  constexpr StringLiteral kName = "pluck_swizzled";
  Buffer bytes =
      getGlobal(kName, Space::Shared, getI8Type(), 0, {}, /*isExternal=*/true);
  host.kernels.lookup<LLVM::GlobalOp>(kName).setAlignment(1024);
  return bytes;
}

UInt Kernel::globalWarp() const {
  return block() * (threads() / kWarpSize).to(64) + warp().to(64);
}

void Kernel::strided(const UInt &count, function_ref<void(UInt)> body) {
  std::optional<int64_t> known = count.known();
  if (known && *known <= threads().known().value_or(kWarpSize))
    when(thread() < count, [&] { body(thread()); });
  else
    loop<UInt>(thread(), count, threads(), body);
}

void Kernel::withoutHoisting(function_ref<void()> body) {
  UInt hidden = emitInstruction("mov.b32 $0, $1", getI32Type(), threadIndex);
  hidden.get().getDefiningOp<LLVM::InlineAsmOp>().setHasSideEffects(true);
  llvm::SaveAndRestore restore(threadIndex, hidden);
  body();
}

UInt multiplyHigh(const UInt &a, const UInt &b) {
  unsigned bits = a.width();
  // LLVM would widen `b` outside a loop, and then multiply in 64 bits.
  if (bits == 32 && !b.known()) {
    Builder &builder = a.builder();
    return {builder,
            LLVM::CallIntrinsicOp::create(
                builder, a.type(), builder.getStringAttr("llvm.nvvm.mulhi.ui"),
                ValueRange{a.get(), b.get()})
                .getResult(0)};
  }
  return (a.to(2 * bits) * b.to(2 * bits) >> bits).to(bits);
}

Float takeExactRoot(const Float &x) {
  Builder &b = x.builder();
  return {b, LLVM::CallIntrinsicOp::create(
                 b, x.type(), b.getStringAttr("llvm.sqrt"), x.get())
                 .getResult(0)};
}

Division Kernel::divide(const UInt &x, const Int &hostDivisor) {
  UInt positive = max(UInt(host.i64(0).like(hostDivisor)), 1);
  UInt divisor = arg(positive);
  if (divisor.known())
    return {x / divisor, x % divisor};
  // The reciprocal is rounded down, so the quotient may be 1 too low.
  UInt low = multiplyHigh(x, arg(-1 / positive));
  UInt rest = x - low * divisor;
  return {select(rest < divisor, low, low + 1), min(rest, rest - divisor)};
}

Division Kernel::divideSmall(const UInt &x, const Int &hostDivisor) {
  Int positive = max(host.i64(0).like(hostDivisor), 1);
  UInt divisor = arg32(positive);
  UInt quotient =
      divisor.known()
          ? x / divisor
          : multiplyHigh(2 * x, arg32(ceilDiv(int64_t{1} << 31, positive)));
  return {quotient, x - quotient * divisor};
}

UInt Kernel::findHighestBit(const UInt &word) {
  return {*this, LLVM::CallIntrinsicOp::create(
                     *this, getI32Type(), getStringAttr("llvm.nvvm.flo.u"),
                     ValueRange{word.get(), boolean(false).get()})
                     .getResult(0)};
}

void Kernel::barrier() { gpu::BarrierOp::create(*this); }

Pred Kernel::barrierAny(const Pred &condition) {
  return {*this, LLVM::CallIntrinsicOp::create(
                     *this, getI1Type(),
                     getStringAttr("llvm.nvvm.barrier.cta.red.or.aligned.all"),
                     ValueRange{u32(0).get(), condition.get()})
                     .getResult(0)};
}

void Kernel::fence() {
  LLVM::FenceOp::create(*this, LLVM::AtomicOrdering::acq_rel, "device");
}

void Kernel::syncLanes(const UInt &members) {
  NVVM::SyncWarpOp::create(*this, members.get());
}

void Kernel::copyAsync(const Buffer &to, const Buffer &from,
                       const Pred &isReal) {
  int bytes = to.getElementBytes();
  // Only 16-byte copies can bypass the first-level cache.
  NVVM::CpAsyncOp::create(*this, to.get(), from.get(), bytes,
                          bytes == 16 ? NVVM::LoadCacheModifierKind::CG
                                      : NVVM::LoadCacheModifierKind::CA,
                          select(isReal, u32(bytes), 0).get());
}

void Kernel::prefetch(const Buffer &first, int bytes) {
  NVVM::CpAsyncBulkPrefetchOp::create(*this, first.get(), u32(bytes).get(),
                                      Value());
}

void Kernel::commitCopies() { NVVM::CpAsyncCommitGroupOp::create(*this); }

void Kernel::awaitCopies(int spared) {
  commitCopies();
  NVVM::CpAsyncWaitGroupOp::create(*this, spared);
}

void Kernel::clusterArrive() {
  NVVM::ClusterArriveOp::create(*this, UnitAttr());
}

void Kernel::clusterWait() { NVVM::ClusterWaitOp::create(*this, UnitAttr()); }

Buffer Kernel::inBlock(const Buffer &buffer, const UInt &rank) {
  Type type = LLVM::LLVMPointerType::get(getContext(),
                                         static_cast<unsigned>(Space::Cluster));
  return {*this,
          NVVM::MapaOp::create(*this, type, buffer.get(),
                               rank.materialize(*this, getI32Type())),
          buffer.getElementType()};
}

void Kernel::recordFault(const Int &site, const Int &position,
                         const Int &value) {
  auto zeros = DenseElementsAttr::get(RankedTensorType::get({4}, getI64Type()),
                                      int64_t(0));
  Buffer record = getGlobal(kFaultRecord, Space::Global, getI64Type(), 4, zeros,
                            /*isExternal=*/true);
  when(record.atomicCompareAndSwap(0, 1) == 0, [&] {
    record.store(2, UInt(position.to(64)));
    record.store(3, UInt(value.to(64)));
    // The host trusts the rest once it sees the site.
    NVVM::MembarOp::create(*this, NVVM::MemScopeKind::SYS);
    // As a parameter, the site does not keep like kernels from being shared.
    Value &parameter = site.known() ? siteParameters[site.known().value_or(0)]
                                    : parameters[site.get()];
    if (!parameter)
      parameter = addParameter(site.get());
    record.store(1, UInt(*this, parameter));
  });
}

void Kernel::reportFault(const Pred &broken, int kind, const Int &position,
                         const Int &value) {
  if (host.reportsFaults())
    when(broken,
         [&] { recordFault(host.getFaultSite(kind), position, value); });
}

void Kernel::reportFault(Operation *fused, const Int &position,
                         const Int &value) {
  if (marks::kFaultSite.isOn(fused) && host.reportsAny)
    recordFault(host.batch.getFusedSite(fused), position, value);
}

Int Kernel::getRowStart(Value memref, const Int &row) {
  SmallVector<Int> layout = host.getViewLayout(memref);
  if (layout.empty())
    return row * arg(host.getRowStride(memref));
  Int offset = arg(layout.front());
  UInt rest(row);
  for (auto i = static_cast<int64_t>(layout.size()) - 3; i >= 0; --i) {
    Division at = divide(rest, host.dim(memref, i));
    offset += Int(i == 0 ? rest : at.remainder) * arg(layout[i + 1]);
    rest = at.quotient;
  }
  return offset;
}

} // namespace mlir::pluck::kernels
