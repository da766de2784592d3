//===- Buffers.cpp - Where a function's buffers lie -----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The workspace is a row of *slots*. Allocations whose lifetimes do not meet
// share one, which is as large as the largest of them. That needs no size to be
// known while compiling. A loop counts as one moment, so all that it uses is
// alive together.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/Transforms/Buffers.h"

#include "Dialect/Pluck/IR/Internal/Elements.h"
#include "Dialect/Pluck/Transforms/ScalarSlicer.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "pluck/Dialect/Pluck/Transforms/Passes.h"

#include <map>

using namespace mlir;
using namespace mlir::pluck;

static constexpr int64_t kAlignment = 256;
/// A thread keeps scratch of this size on its stack.
static constexpr int64_t kMaxStackElements = 1024;

bool pluck::usesPluck(Operation *op) {
  if (auto function = dyn_cast<func::FuncOp>(op))
    for (unsigned i = 0; i < function.getNumArguments(); ++i)
      if (function.getArgAttr(i, kInPlaceAttr))
        return true;
  return op
      ->walk([](Operation *inner) {
        return WalkResult(
            failure(isa_and_present<PluckDialect>(inner->getDialect())));
      })
      .wasInterrupted();
}

void pluck::writeResultsDirectly(func::FuncOp function) {
  // A buffer that only passes through control flow is then named itself.
  MLIRContext *context = function.getContext();
  RewritePatternSet patterns(context);
  scf::ForOp::getCanonicalizationPatterns(patterns, context);
  scf::IfOp::getCanonicalizationPatterns(patterns, context);
  scf::WhileOp::getCanonicalizationPatterns(patterns, context);
  (void)applyPatternsGreedily(function, std::move(patterns));

  for (auto copy :
       llvm::make_early_inc_range(function.getOps<memref::CopyOp>())) {
    auto result = dyn_cast<BlockArgument>(copy.getTarget());
    auto alloc = skipViews(copy.getSource()).getDefiningOp<memref::AllocOp>();
    // A result with other users is already worked on, and this copy starts it.
    if (!result || !function.getArgAttr(result.getArgNumber(), kResultAttr) ||
        !result.hasOneUse() || !alloc ||
        !cast<MemRefType>(copy.getSource().getType()).getLayout().isIdentity())
      continue;
    OpBuilder builder(alloc);
    alloc.replaceAllUsesWith(
        copy.getSource() == alloc && alloc.getType() == result.getType()
            ? result
            : reshapeBuffer(builder, alloc.getLoc(), result, alloc.getType(),
                            alloc.getMixedSizes()));
    alloc.erase();
    copy.erase();
  }
}

namespace {
/// The first and the last of the function's own ops that can touch a buffer.
struct Lifetime {
  size_t first = SIZE_MAX, last = 0;
};

struct Slot {
  Value bytes;
  size_t lastUse;
  SmallVector<memref::AllocOp> allocs;
};
} // namespace

/// The most bytes that `alloc` takes in any iteration of `loops`, which are
/// those around it from the inside out. Null if only the work can tell.
static Value findMostBytes(ScalarSlicer &slicer, memref::AllocOp alloc,
                           ArrayRef<scf::ForOp> loops) {
  ImplicitLocOpBuilder &builder = slicer.builder;
  Value zero = arith::ConstantIndexOp::create(builder, 0);
  Value bytes = arith::ConstantIndexOp::create(
      builder, llvm::divideCeil(alloc.getType().getElementTypeBitWidth(), 8U));
  for (OpFoldResult size : alloc.getMixedSizes()) {
    Value factor = bytes ? slicer.copy(size) : nullptr;
    bytes =
        factor ? builder.createOrFold<arith::MulIOp>(bytes, factor) : nullptr;
  }
  // In a loop that never runs, a size has not been checked.
  if (bytes)
    return builder.createOrFold<arith::MaxSIOp>(bytes, zero);
  if (loops.empty())
    return nullptr;
  FailureOr<SmallVector<Value>> most =
      slicer.copyLoop(loops.back(), zero, [&](SmallVector<Value> &soFar) {
        Value here = findMostBytes(slicer, alloc, loops.drop_back());
        if (here)
          soFar[0] = arith::MaxSIOp::create(builder, soFar[0], here);
        return success(here != nullptr);
      });
  return succeeded(most) ? most->front() : nullptr;
}

/// Follows the buffer into every value that may hold its address.
static Lifetime findLifetime(memref::AllocOp alloc, Block &body,
                             const DenseMap<Operation *, size_t> &moments) {
  Lifetime lifetime;
  SetVector<Value> holders;
  holders.insert(alloc);
  for (size_t i = 0; i < holders.size(); ++i)
    for (Operation *user : holders[i].getUsers()) {
      if (isa<memref::DimOp, arith::CmpIOp>(user))
        continue;
      Operation *outer = body.findAncestorOpInBlock(*user);
      lifetime = {std::min(lifetime.first, moments.at(outer)),
                  std::max(lifetime.last, moments.at(outer))};
      for (Value result : llvm::concat<Value>(ValueRange(user->getResults()),
                                              ValueRange(outer->getResults())))
        if (isa<BaseMemRefType>(result.getType()) ||
            (result.getDefiningOp() == user && !isa<memref::LoadOp>(user)))
          holders.insert(result);
    }
  return lifetime;
}

/// Of the slots that are free at `moment`, the one nearest in size where sizes
/// are known.
static Slot *chooseSlot(MutableArrayRef<Slot> slots, size_t moment,
                        Value bytes) {
  auto getDistance = [&](const Slot &slot) {
    std::optional<int64_t> has = getConstantIntValue(slot.bytes),
                           needs = getConstantIntValue(bytes);
    return has && needs ? std::abs(*has - *needs) : INT64_MAX;
  };
  Slot *best = nullptr;
  for (Slot &slot : slots)
    if (slot.lastUse < moment &&
        (!best || getDistance(slot) < getDistance(*best)))
      best = &slot;
  return best;
}

/// Whether it is scratch that the CPU's own code makes inside a loop or a
/// branch.
static bool isLocal(memref::AllocOp alloc) {
  return !isa<func::FuncOp>(alloc->getParentOp()) &&
         llvm::any_of(alloc->getUsers(), llvm::IsaPred<memref::StoreOp>);
}

FailureOr<Value> pluck::placeScratch(func::FuncOp function, Value workspace) {
  DenseMap<Operation *, size_t> moments;
  for (Operation &op : function.front())
    moments.try_emplace(&op, moments.size());
  // By their first use.
  std::multimap<size_t, std::pair<Lifetime, memref::AllocOp>> allocs;
  WalkResult walk = function.walk([&](memref::AllocOp alloc) -> WalkResult {
    if (isLocal(alloc) && alloc.getType().hasStaticShape() &&
        alloc.getType().getNumElements() <= kMaxStackElements) {
      // Once for each thread, since the stack would grow in a loop.
      auto forall = alloc->getParentOfType<scf::ForallOp>();
      IRRewriter rewriter(OpBuilder::atBlockBegin(forall ? forall.getBody()
                                                         : &function.front()));
      rewriter.replaceOpWithNewOp<memref::AllocaOp>(
          alloc, alloc.getType(), rewriter.getI64IntegerAttr(64));
      return WalkResult::advance();
    }
    for (Operation *parent = alloc->getParentOp(); parent != function;
         parent = parent->getParentOp())
      if (!isa<scf::ForOp>(parent))
        return alloc.emitOpError("cannot be planned inside control flow");
    Lifetime lifetime = findLifetime(alloc, function.front(), moments);
    allocs.emplace(lifetime.first, std::pair(lifetime, alloc));
    return WalkResult::advance();
  });
  if (walk.wasInterrupted())
    return failure();

  ScalarSlicer slicer(function, function.front(), function.getArguments());
  ImplicitLocOpBuilder &builder = slicer.builder;
  auto number = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(builder, value);
  };
  SmallVector<Slot> slots;
  for (auto [lifetime, alloc] : llvm::make_second_range(allocs)) {
    SmallVector<scf::ForOp> loops;
    for (auto loop = alloc->getParentOfType<scf::ForOp>(); loop;
         loop = loop->getParentOfType<scf::ForOp>())
      loops.push_back(loop);
    Value bytes = findMostBytes(slicer, alloc, loops);
    if (!bytes)
      return emitError(
          alloc.getLoc(),
          "a size must follow from the arguments' sizes and scalars");
    Slot *slot = chooseSlot(slots, lifetime.first, bytes);
    if (!slot)
      slot = &slots.emplace_back(Slot{bytes, 0, {}});
    slot->bytes = builder.createOrFold<arith::MaxSIOp>(slot->bytes, bytes);
    slot->lastUse = std::max(slot->lastUse, lifetime.last);
    slot->allocs.push_back(alloc);
  }

  Value used = number(0);
  SmallVector<std::pair<memref::AllocOp, Value>> offsets;
  for (const Slot &slot : slots) {
    for (memref::AllocOp alloc : slot.allocs)
      offsets.emplace_back(alloc, used);
    Value end = builder.createOrFold<arith::AddIOp>(used, slot.bytes);
    end = builder.createOrFold<arith::AddIOp>(end, number(kAlignment - 1));
    used = builder.createOrFold<arith::AndIOp>(end, number(-kAlignment));
  }
  IRRewriter rewriter(function.getContext());
  for (auto [alloc, offset] : offsets) {
    rewriter.setInsertionPoint(alloc);
    rewriter.replaceOpWithNewOp<memref::ViewOp>(
        alloc, alloc.getType(), workspace, offset, alloc.getDynamicSizes());
  }
  return used;
}
