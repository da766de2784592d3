//===- Batch.cpp - The launches that the members of a batch share ---------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An emitter builds its host code and its kernels as if for one op. Host values
// that differ among the members come from a stand-in for the member's number.
// They are never computed where they stand: each use clones them into a loop
// over the members.
//
// For a launch, that loop writes a *record* for each member, with its first
// block and the kernel's parameters that vary. The records are one parameter of
// the kernel. A block bisects them for its member, and reads its parameters
// there.
//
// This is infrastructure, with no kernel of its own.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Launch/Batch.h"
#include "Dialect/Pluck/IR/Internal/Assert.h"
#include "Dialect/Pluck/IR/Internal/Elements.h"
#include "Dialect/Pluck/IR/Internal/HostOps.h"
#include "Dialect/Pluck/IR/Internal/TableOps.h"
#include "Kernels/Launch/Kernel.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::pluck::kernels {

/// With the other parameters, this is within the 32764 bytes of PTX 8.1.
static constexpr int64_t kMostRecordBytes = 28000;

Batch::Batch(Host &host, Operation *op)
    : Picker(host, host, nullptr), host(host) {
  auto batch = dyn_cast<BatchOp>(op);
  if (!batch) {
    members.push_back(op);
    return;
  }
  llvm::append_range(members, llvm::make_pointer_range(*batch.getBody()));
  member = standIn(host.getI64Type(), {});
  blockShift = standIn(host.getI64Type(), member);
  host.setFaultSite(pickSite(members));
}

Value Batch::standIn(Type type, ValueRange operands) {
  return UnrealizedConversionCastOp::create(host, type, operands).getResult(0);
}

/// The varying ops that `values` need, each after those that it needs.
SetVector<Operation *> Batch::findVarying(ValueRange values) const {
  SetVector<Operation *> varying;
  DenseSet<Operation *> seen;
  std::function<bool(Value)> visit = [&](Value value) {
    Operation *op = value.getDefiningOp();
    if (!member || !op || isa<ListOp>(op))
      return false;
    if (seen.insert(op).second &&
        (llvm::count_if(op->getOperands(), visit) > 0 || value == member ||
         prefixSums.contains(op))) {
      PLUCK_ASSERT(op->getNumRegions() == 0, "a branch or a loop varies");
      varying.insert(op);
    }
    return varying.contains(op);
  };
  for (Value value : values)
    visit(value);
  return varying;
}

void Batch::sweep(ValueRange wanted,
                  function_ref<void(const Int &, ArrayRef<Value>)> body) {
  SetVector<Operation *> varying = findVarying(wanted);
  Registers<Int> sums(
      llvm::count_if(varying,
                     [&](Operation *op) { return prefixSums.contains(op); }),
      host.i64(0));
  host.loop<Int>(0, host.i64(std::ssize(members)), 1, [&](const Int &number) {
    IRMapping mapping;
    auto sum = sums.begin();
    for (Operation *op : varying) {
      if (op->getResult(0) == member) {
        mapping.map(member, number.get());
      } else if (prefixSums.contains(op)) {
        mapping.map(op->getResult(0), sum->get());
        *sum++ += Int(host, mapping.lookupOrDefault(op->getOperand(0)));
      } else {
        host.clone(*op, mapping);
      }
    }
    body(number, llvm::map_to_vector(wanted, [&](Value x) {
           return mapping.lookupOrDefault(x);
         }));
  });
}

Int Batch::combine(const Int &x,
                   function_ref<Int(const Int &, const Int &)> add) {
  Var<Int> result = host.i64(0);
  sweep(x.get(), [&](const Int &, ArrayRef<Value> own) {
    result = add(result, Int(host, own.front()));
  });
  return result;
}

Int Batch::sum(const Int &x) {
  return varies(x.get()) ? combine(x, std::plus<Int>())
                         : x * std::ssize(members);
}

Int Batch::most(const Int &x) {
  return varies(x.get())
             ? combine(x, [](const Int &a, const Int &b) { return max(a, b); })
             : x;
}

Pred Batch::any(const Pred &x) {
  return varies(x.get()) ? most(x.to<Int>(64)) != 0 : x;
}

Int Batch::countPeers(const Int &work) {
  return isShared() ? max(sum(work) / max(work, 1), 1) : host.i64(1);
}

Value Batch::pickBuffer(ArrayRef<Value> buffers) {
  Value address = pick(llvm::map_to_vector(
      buffers, [&](Value buffer) { return host.getAddress(buffer).get(); }));
  return standIn(MemRefType::get({}, getElementTypeOrSelf(buffers.front())),
                 address);
}

Value Batch::getPickedAddress(Value buffer) {
  auto standIn = buffer.getDefiningOp<UnrealizedConversionCastOp>();
  return standIn && standIn.getInputs().size() == 1 &&
                 standIn.getInputs()[0].getType().isInteger(64)
             ? standIn.getInputs()[0]
             : nullptr;
}

Value Batch::pickOutput(unsigned i) {
  return pickMemref(llvm::map_to_vector(members, [&](Operation *op) -> Value {
    return cast<DispatchOp>(op).getOutputs()[i];
  }));
}

void Batch::pickElementOp(function_ref<void(Operation *)> use) {
  if (!isShared())
    return use(members.front());
  auto findFaults = [](Operation *op) {
    SmallVector<Operation *> faults;
    op->walk([&](FaultOp fault) { faults.push_back(fault); });
    return faults;
  };
  auto uses = llvm::map_to_vector(members, findOutsideUses);
  auto faults = llvm::map_to_vector(members, findFaults);
  OwningOpRef<Operation *> op = host.clone(*members.front());
  OpBuilder::InsertionGuard guard(host);
  host.setInsertionPoint(*op);
  DenseMap<ArrayRef<Value>, Value> picked;
  std::deque<SmallVector<Value>> lists;
  for (auto [i, operand] : llvm::enumerate(findOutsideUses(*op))) {
    ArrayRef<Value> list = lists.emplace_back(llvm::map_to_vector(
        uses, [&, i = i](auto &own) { return own[i]->get(); }));
    Value &value = picked[list];
    if (!value)
      value = isa<MemRefType>(list.front().getType()) ? pickMemref(list)
                                                      : pick(list);
    operand->set(value);
  }
  for (auto [i, fault] : llvm::enumerate(findFaults(*op)))
    fusedSites[fault] = pickSite(
        llvm::map_to_vector(faults, [&, i = i](auto &own) { return own[i]; }));
  use(*op);
}

Int Batch::getFusedSite(Operation *fault) {
  return fusedSites.contains(fault) ? fusedSites[fault] : pickSite(fault);
}

Value Batch::allocate(Type element, const Int &count) {
  auto type = MemRefType::get({ShapedType::kDynamic}, element);
  auto toIndex = [&](const Int &x) { return x.to(host.getIndexType()).get(); };
  if (!isShared())
    return memref::AllocOp::create(host, type, toIndex(count));
  // Each part starts at a sector.
  Int each = roundUp(count, 32);
  Value all = memref::AllocOp::create(host, type, toIndex(sum(each)));
  Int before(host, standIn(host.getI64Type(), each.get()));
  prefixSums.insert(before.get().getDefiningOp());
  Int address = host.getAddress(all) + before * getStoredBytes(all);
  return reshapeBuffer(host, host.getLoc(), standIn(type, address.get()), type,
                       OpFoldResult(toIndex(count)));
}

Int Batch::getBlockShift() { return {host, blockShift}; }

namespace {
/// A parameter that varies. The record starts with the member's first block.
struct Field {
  BlockArgument parameter;
  Value value;
  int64_t bytes, place = 0;
};
} // namespace

/// Gives `kernel` three more parameters: the records, their number, and the
/// grid's first block. It reads each field where it needs it, which keeps fewer
/// registers alive.
static void readRecords(gpu::GPUFuncOp kernel, ArrayRef<Field> fields,
                        int64_t recordBytes, int64_t capacity, Value shift) {
  Builder b(kernel.getLoc(), kernel.getBody());
  auto add = [&](Type type, ArrayRef<NamedAttribute> attributes = {}) -> Value {
    (void)kernel.insertArgument(kernel.getNumArguments(), type,
                                b.getDictionaryAttr(attributes), b.getLoc());
    return kernel.getArguments().back();
  };
  // Upstream's lowering would drop `byval`, so translation makes it from this.
  Buffer records(
      b,
      add(b.getType<LLVM::LLVMPointerType>(),
          {{LLVM::LLVMDialect::getDereferenceableAttrName(),
            b.getI64IntegerAttr(recordBytes * capacity)},
           {LLVM::LLVMDialect::getAlignAttrName(), b.getI64IntegerAttr(8)}}),
      b.getI8Type());
  UInt count(b, add(b.getI32Type()));
  UInt gridStart(b, add(b.getI64Type()));
  UInt block =
      UInt(b, gpu::BlockIdOp::create(b, gpu::Dimension::x)).to(64) + gridStart;
  auto getFirstBlock = [&](const UInt &i) {
    return (records + i * recordBytes).as(b.getI64Type()).load();
  };
  UInt found =
      findLast(count, [&](const UInt &i) { return getFirstBlock(i) <= block; });
  Buffer record = records + found * recordBytes;
  if (shift)
    shift.replaceAllUsesWith((gridStart - getFirstBlock(found)).get());
  for (const Field &field : fields)
    for (OpOperand &use :
         llvm::make_early_inc_range(field.parameter.getUses())) {
      b.setInsertionPoint(use.getOwner());
      use.set(LLVM::LoadOp::create(b, field.parameter.getType(),
                                   (record + field.place).get(), field.bytes));
    }
}

void Batch::launch(gpu::GPUFuncOp kernel, ArrayRef<Value> operands,
                   const Launch &shape) {
  SetVector<Operation *> varying = findVarying(operands);
  SmallVector<Value> fixed;
  SmallVector<Field> fields;
  Value shift;
  BitVector replaced(operands.size() + 3);
  for (auto [operand, parameter] : llvm::zip(operands, kernel.getArguments())) {
    replaced[parameter.getArgNumber()] =
        varying.contains(operand.getDefiningOp());
    auto pointer = operand.getDefiningOp<LLVM::IntToPtrOp>();
    Value number = pointer ? pointer.getArg() : operand;
    if (operand == blockShift)
      shift = parameter;
    else if (replaced[parameter.getArgNumber()])
      fields.push_back(
          {parameter, number,
           llvm::divideCeil(number.getType().getIntOrFloatBitWidth(), 8U)});
    else
      fixed.push_back(operand);
  }
  llvm::sort(fields, [](const Field &a, const Field &b) {
    return std::pair(b.bytes, a.parameter.getArgNumber()) <
           std::pair(a.bytes, b.parameter.getArgNumber());
  });
  int64_t recordBytes = sizeof(int64_t);
  SmallVector<Value> wanted = {host.i64(0).like(shape.blocks).get(),
                               host.i64(0).like(shape.sharedBytes).get()};
  for (Field &field : fields) {
    field.place = std::exchange(recordBytes, recordBytes + field.bytes);
    wanted.push_back(field.value);
  }
  recordBytes = llvm::divideCeilSigned(recordBytes, 8) * 8;
  int64_t count = std::ssize(members);
  int64_t capacity = llvm::divideCeilSigned(
      count, llvm::divideCeilSigned(count, kMostRecordBytes / recordBytes));
  readRecords(kernel, fields, recordBytes, capacity, shift);
  (void)kernel.eraseArguments(replaced);

  Value records = LLVM::AllocaOp::create(
      host, host.getType<LLVM::LLVMPointerType>(), host.getI8Type(),
      host.i64(recordBytes * capacity).get());
  Var<Int> blocks = host.i64(0), sharedBytes = blocks;
  sweep(wanted, [&](const Int &number, ArrayRef<Value> own) {
    Int slot = number % capacity, ownBlocks(host, own[0]);
    PutOp::create(host, blocks.get(), records, (slot * recordBytes).get());
    for (auto [field, value] : llvm::zip_equal(fields, own.drop_front(2)))
      PutOp::create(host, value, records,
                    (slot * recordBytes + field.place).get());
    blocks += ownBlocks;
    sharedBytes = max(sharedBytes, select(ownBlocks > 0, Int(host, own[1]), 0));
    Pred isFull = (slot == capacity - 1) | (number == count - 1);
    Launch all = shape;
    all.blocks = select(isFull, Int(blocks), 0);
    all.sharedBytes = varies(wanted[1]) ? Int(sharedBytes) : shape.sharedBytes;
    host.forEachGrid(all.blocks, [&](const Int &firstBlock) {
      SmallVector<Value> given(fixed);
      given.append({records, (slot + 1).to(32).get(), firstBlock.get()});
      host.launchGrid(kernel, all, firstBlock, given);
    });
    blocks = select(isFull, 0, Int(blocks));
  });
}

} // namespace mlir::pluck::kernels
