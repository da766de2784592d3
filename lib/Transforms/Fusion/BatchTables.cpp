//===- BatchTables.cpp - Horizontal fusion of the ops on tables -----------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each op of a block gets the earliest *time* that its operands and its buffers
// allow, and the block is sorted by those times. An op that may join a batch
// has an odd time, and what depends on it has a later one. So such ops of one
// time are independent, and those that are alike become a batch.
//
// An op on a table waits for the end of a *stage*, which is a long span of
// time. It then meets its peers, however many steps their ids took to prepare.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/IR/Internal/Elements.h"
#include "Dialect/Pluck/IR/Internal/TableOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "pluck/Conversion/Passes.h"
#include <map>

namespace mlir::pluck {
#define GEN_PASS_DEF_BATCHTABLESPASS
#include "pluck/Conversion/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;

static constexpr int64_t kStage = int64_t{1} << 32;

/// The argument, allocation or constant that `memref` lies in. Null if control
/// flow chooses it.
static Value findBuffer(Value memref) {
  while (auto view = memref.getDefiningOp<ViewLikeOpInterface>())
    memref = view.getViewSource();
  Operation *op = memref.getDefiningOp();
  bool isKnown =
      op ? isa<memref::AllocOp, memref::GetGlobalOp>(op)
         : isa<FunctionOpInterface>(memref.getParentBlock()->getParentOp());
  return isKnown ? memref : nullptr;
}

namespace {
/// The parts of one concatenation never overlap.
enum Use : uint8_t { Read, Write, WritePart };

struct Access {
  Value buffer;
  Use use;
};

/// Gives times to a block's ops, in order.
class Clock {
public:
  int64_t findEarliest(Operation *op, ArrayRef<Access> accesses) const;
  /// What depends on `op` may start at `end`.
  void record(Operation *op, ArrayRef<Access> accesses, int64_t end);

private:
  DenseMap<Operation *, int64_t> ends;
  /// For each buffer, when each kind of use ends.
  DenseMap<Value, std::array<int64_t, 3>> uses;
  /// When all accesses end, and when those to unknown buffers do.
  int64_t latest = 0, barrier = 0;
};
} // namespace

static SmallVector<Access> findAccesses(Operation *outer) {
  SmallVector<Access> accesses;
  outer->walk([&](Operation *op) {
    auto effects = dyn_cast<MemoryEffectOpInterface>(op);
    auto dispatch = dyn_cast<DispatchOp>(op);
    bool writesPart = dispatch && marks::kStrided.isOn(op) &&
                      (dispatch.computes<EmbeddingBagOp>() ||
                       dispatch.computes<EmbeddingLookupOp>());
    for (Value operand : op->getOperands()) {
      if (!isa<BaseMemRefType>(operand.getType()) ||
          (effects && effects.hasNoEffect()))
        continue;
      bool writes = !effects ||
                    effects.getEffectOnValue<MemoryEffects::Write>(operand) ||
                    effects.getEffectOnValue<MemoryEffects::Free>(operand);
      accesses.push_back({findBuffer(operand), !writes      ? Read
                                               : writesPart ? WritePart
                                                            : Write});
    }
  });
  return accesses;
}

int64_t Clock::findEarliest(Operation *op, ArrayRef<Access> accesses) const {
  int64_t time = 0;
  for (OpOperand *use : findOutsideUses(op))
    time = std::max(time, ends.lookup(use->get().getDefiningOp()));
  for (auto [buffer, use] : accesses) {
    time = std::max(time, buffer ? barrier : latest);
    for (auto [earlier, end] : llvm::enumerate(uses.lookup(buffer)))
      if (use == Write || use != earlier)
        time = std::max(time, end);
  }
  return time;
}

void Clock::record(Operation *op, ArrayRef<Access> accesses, int64_t end) {
  ends[op] = end;
  for (auto [buffer, use] : accesses) {
    int64_t &last = buffer ? uses[buffer][use] : barrier;
    last = std::max(last, end);
    latest = std::max(latest, end);
  }
}

/// The ops on tables, and with `elements` the element ops that prepare their
/// operands.
static DenseMap<Operation *, BatchKey> findCandidates(Block &block,
                                                      bool elements) {
  DenseMap<Operation *, BatchKey> keys;
  DenseSet<Value> needed;
  for (Operation &op : llvm::reverse(block)) {
    if (!isTableOp(&op) && !(elements && marks::kElements.isOn(&op) &&
                             needed.contains(findBuffer(op.getOperand(0)))))
      continue;
    BatchKey key = getBatchKey(&op);
    SmallVector<Access> accesses = findAccesses(&op);
    if (key.empty() || !llvm::all_of(accesses, [](const Access &x) {
          return x.buffer != nullptr;
        }))
      continue;
    keys[&op] = std::move(key);
    for (auto [buffer, use] : accesses)
      if (use == Read)
        needed.insert(buffer);
  }
  return keys;
}

static void formBatches(Block &block, bool elements, bool remarks) {
  if (isa<BatchOp>(block.getParentOp()) ||
      llvm::count_if(llvm::make_pointer_range(block), isTableOp) < 2)
    return;
  DenseMap<Operation *, BatchKey> keys = findCandidates(block, elements);
  Clock clock;
  std::map<int64_t, SmallVector<SmallVector<Operation *>>> schedule;
  std::map<std::pair<int64_t, BatchKey>, size_t> places;
  for (Operation &op : block.without_terminator()) {
    SmallVector<Access> accesses = findAccesses(&op);
    int64_t time = clock.findEarliest(&op, accesses);
    auto key = keys.find(&op);
    if (key != keys.end())
      time |= isTableOp(&op) ? kStage - 1 : 1;
    clock.record(&op, accesses, time + time % 2);
    auto &groups = schedule[time];
    size_t place = groups.size();
    if (key != keys.end())
      place = places.try_emplace({time, key->second}, place).first->second;
    groups.resize(std::max(groups.size(), place + 1));
    groups[place].push_back(&op);
  }

  bool sharesAny = places.size() < keys.size();
  for (auto &groups : llvm::make_second_range(schedule))
    for (ArrayRef<Operation *> group : groups) {
      if (remarks && isTableOp(group.front()) && group.size() == 1)
        emitRemark(group.front()->getLoc(),
                   "shares no launch: the other ops on tables differ in kind "
                   "or type, or depend on one another");
      if (group.size() == 1) {
        if (sharesAny)
          group.front()->moveBefore(block.getTerminator());
        continue;
      }
      auto builder = OpBuilder::atBlockTerminator(&block);
      Block &members = BatchOp::create(builder, group.front()->getLoc())
                           .getMembers()
                           .emplaceBlock();
      for (Operation *op : group) {
        op->moveBefore(&members, members.end());
        if (remarks)
          emitRemark(op->getLoc())
              << "shares its launches in a batch of " << group.size();
      }
    }
}

namespace {
struct BatchTables : pluck::impl::BatchTablesPassBase<BatchTables> {
  using Base::Base;

  void runOnOperation() final {
    getOperation().walk([&](Block *block) {
      if (block->mightHaveTerminator())
        formBatches(*block, elements, remarks);
    });
  }
};
} // namespace
