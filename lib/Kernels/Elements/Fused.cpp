//===- Fused.cpp - Runs fused code inside a kernel ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Fusion leaves scalar code in the body of an element op, or in the load and
// store regions of a dispatch. This file clones that code into a kernel. The
// values that it captures become parameters, and its loads and faults become
// the kernel's own.
//
// The calling thread runs the code for a few neighbouring elements of a row. A
// tensor that is read or written at the elements' own indices moves in accesses
// of up to 16 bytes, where its pointer and sizes allow.
//
// No shared memory.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Elements/Fused.h"
#include "Dialect/Pluck/IR/Internal/Elements.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::pluck::kernels {

UInt toStored(Kernel &k, Value number) {
  Type type = number.getType();
  if (isa<FloatType>(type))
    return bitsOf({k, number});
  if (type.isSignlessInteger())
    return UInt(k, number).to(getStorageType(type));
  return {k, UnrealizedConversionCastOp::create(k, getStorageType(type), number)
                 .getResult(0)};
}

Value fromStored(const UInt &bits, Type type) {
  if (isa<FloatType>(type))
    return floatFromBits(bits, type).get();
  if (type.isSignlessInteger())
    return type.isInteger(1) ? (bits != 0).get() : bits.get();
  return UnrealizedConversionCastOp::create(bits.builder(), type, bits.get())
      .getResult(0);
}

Int flatten(Kernel &k, Value memref, ArrayRef<Int> indices) {
  Int offset = k.i64(0);
  for (auto [i, index] : llvm::enumerate(indices))
    offset = offset * k.arg(k.getHost().dim(memref, static_cast<int64_t>(i))) +
             index;
  return offset;
}

SmallVector<Int> unflatten(Kernel &k, Value memref, int64_t rank, UInt flat) {
  SmallVector<Int> indices(rank);
  for (int64_t i = rank - 1; i > 0; --i) {
    Division division = k.divide(flat, k.getHost().dim(memref, i));
    indices[i] = Int(division.remainder);
    flat = division.quotient;
  }
  if (rank > 0)
    indices[0] = Int(flat);
  return indices;
}

Inliner::Inliner(Kernel &k, Block &body) : k(k), body(body) {
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(*body.getParent(), captured);
  Host &host = k.getHost();
  for (Value value : captured) {
    if (value.getType().isIndex())
      set(value, k.arg(Int(host, value).to(64)).to(value.getType()).get());
    else if (value.getType().isInteger(1))
      set(value, k.flag(Pred(host, value)).get());
    else if (!isa<MemRefType>(value.getType()))
      set(value, k.arg(UInt(host, value)).get());
  }
}

Int Inliner::getOffset(memref::LoadOp load) const {
  return flatten(k, load.getMemRef(),
                 llvm::map_to_vector(load.getIndices(), [&](Value i) {
                   return Int(k, get(i)).to(64);
                 }));
}

/// A size that `body` computes from host values alone, as a host value. Else
/// null.
static Value hoistSize(Host &host, Block &body, Value size, int depth = 4) {
  if (!body.getParent()->isAncestor(size.getParentRegion()))
    return size;
  Operation *op = size.getDefiningOp();
  if (depth == 0 ||
      !isa_and_present<arith::ConstantOp, arith::IndexCastOp, arith::MaxSIOp,
                       arith::MulIOp, arith::CmpIOp, arith::SelectOp>(op))
    return nullptr;
  IRMapping mapping;
  for (Value operand : op->getOperands()) {
    Value hoisted = hoistSize(host, body, operand, depth - 1);
    if (!hoisted)
      return nullptr;
    mapping.map(operand, hoisted);
  }
  return host.clone(*op, mapping)->getResult(0);
}

/// What takes the place of an op that a kernel cannot hold, or holds badly.
/// Else null.
Value Inliner::translate(Operation *op) {
  if (Value value = loaded.lookup(op))
    return value;
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return indices[index.getDim()].to(k.getIndexType()).get();
  if (auto load = dyn_cast<memref::LoadOp>(op))
    return fromStored(k.input(load.getMemRef())[getOffset(load)],
                      load.getType());
  if (isa<arith::DivUIOp, arith::RemUIOp>(op) &&
      op->getResult(0).getType().isInteger(64))
    if (Value size = hoistSize(k.getHost(), body, op->getOperand(1))) {
      Division division =
          k.divide({k, get(op->getOperand(0))}, {k.getHost(), size});
      return (isa<arith::DivUIOp>(op) ? division.quotient : division.remainder)
          .get();
    }
  if (auto root = dyn_cast<math::SqrtOp>(op))
    return takeExactRoot({k, get(root.getOperand())}).get();
  if (auto fault = dyn_cast<FaultOp>(op)) {
    k.reportFault(fault, Int(k, get(fault.getPosition())),
                  Int(k, get(fault.getValue())));
    return get(fault.getSubstitute());
  }
  return nullptr;
}

void Inliner::add(Operation &op) {
  k.clone(op, mapping);
  OpBuilder::InsertionGuard guard(k);
  op.walk([&](Operation *original) {
    Operation *clone = mapping.lookup(original);
    k.setInsertionPoint(clone);
    if (Value replacement = translate(original)) {
      set(original->getResult(0), replacement);
      clone->getResult(0).replaceAllUsesWith(replacement);
      clone->erase();
    }
  });
}

SmallVector<Value> Inliner::addAll(ValueRange arguments) {
  mapping.map(body.getArguments().take_front(arguments.size()), arguments);
  for (Operation &op : body.without_terminator())
    add(op);
  return llvm::map_to_vector(body.getTerminator()->getOperands(),
                             [&](Value value) { return get(value); });
}

FusedRun::FusedRun(Kernel &k, Region &region, Value shape, ArrayRef<Int> first,
                   int count)
    : k(k), body(region.front()), shape(shape), first(first), count(count) {
  ValueRange own = body.getArguments().take_back(first.size());
  auto isOwn = [&](auto pair) {
    return skipIndexCasts(std::get<0>(pair)) == std::get<1>(pair);
  };
  for (auto load : body.getOps<memref::LoadOp>())
    if (count > 1 && load.getIndices().size() == own.size() &&
        llvm::all_of(llvm::zip(load.getIndices(), own), isOwn))
      streams.emplace_back(load, loadStream(load.getMemRef()));
}

Pred FusedRun::allowsUnits(Value memref) const {
  Host &host = k.getHost();
  int bytes = getStoredBytes(memref);
  Pred allows = host.isAligned(memref, std::min(count * bytes, 16));
  for (int64_t i = 1; i < static_cast<int64_t>(first.size()); ++i)
    allows &= host.dim(memref, i) == host.dim(shape, i);
  return k.flag(allows);
}

SmallVector<UInt> FusedRun::loadStream(Value memref) const {
  Buffer at = k.input(memref) + flatten(k, memref, first);
  int each = std::min(count, 16 / at.getElementBytes());
  Registers<UInt> units(
      count / each,
      k.constant<UInt>(at.asUnits(each * at.getElementBytes()).getElementType(),
                       0));
  k.when(
      allowsUnits(memref),
      [&] {
        for (int i = 0; i < count / each; ++i)
          units[i] = at.asUnits(each * at.getElementBytes())[i];
      },
      [&] {
        for (int i = 0; i < count / each; ++i)
          units[i] = pack(llvm::map_to_vector(
              llvm::seq(each), [&](int j) { return at[i * each + j]; }));
      });
  SmallVector<UInt> elements;
  for (const UInt &unit : units)
    llvm::append_range(elements, unpack(unit, 8 * at.getElementBytes()));
  return elements;
}

SmallVector<Value> FusedRun::run(int i, ValueRange elements) const {
  SmallVector<Value> arguments(elements);
  for (auto [dimension, index] : llvm::enumerate(first))
    arguments.push_back((dimension + 1 == first.size() ? index + i : index)
                            .to(k.getIndexType())
                            .get());
  Inliner inliner(k, body);
  for (const auto &[load, bits] : streams)
    inliner.loaded[load] = fromStored(bits[i], load->getResult(0).getType());
  return inliner.addAll(arguments);
}

SmallVector<UInt> FusedRun::compute() const {
  return llvm::map_to_vector(
      llvm::seq(count), [&](int i) { return toStored(k, run(i, {}).front()); });
}

void FusedRun::store(DispatchOp dispatch,
                     ArrayRef<ArrayRef<UInt>> results) const {
  ValueRange outputs = dispatch.getFusedOutputs();
  SmallVector<SmallVector<UInt>> stored(outputs.size());
  for (int i = 0; i < count; ++i) {
    SmallVector<Value> elements;
    for (auto [bits, argument] : llvm::zip(results, body.getArguments()))
      elements.push_back(fromStored(bits[i], argument.getType()));
    for (auto [bits, element] : llvm::zip(stored, run(i, elements)))
      bits.push_back(toStored(k, element));
  }
  for (auto [number, output, bits] : llvm::enumerate(outputs, stored)) {
    if (!dispatch.writes(results.size() + number))
      continue;
    Buffer at = k.output(output) + flatten(k, output, first);
    auto storeIn = [&](int each) {
      for (int i = 0; i < count; i += each)
        (at + i)
            .asUnits(each * at.getElementBytes())
            .store(pack(ArrayRef(bits).slice(i, each)));
    };
    k.when(
        count == 1 ? k.boolean(false) : allowsUnits(output),
        [&] { storeIn(std::min(count, 16 / at.getElementBytes())); },
        [&] { storeIn(1); });
  }
}

} // namespace mlir::pluck::kernels
