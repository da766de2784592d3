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
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include "Dialect/Pluck/IR/Elements.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "pluck/Dialect/Pluck/Transforms/Passes.h"

#include <map>

using namespace mlir;
using namespace mlir::pluck;

static constexpr int64_t kAlignment = 256;
/// A thread keeps scratch of this size on its stack.
static constexpr int64_t kMaxStackElements = 1024;

Value pluck::reshapeBuffer(OpBuilder &builder, Location loc, Value buffer,
                           MemRefType type, ArrayRef<OpFoldResult> sizes) {
  SmallVector<int64_t> known = type.getStridesAndOffset().first;
  SmallVector<OpFoldResult> strides(sizes.size());
  Value product = arith::ConstantIndexOp::create(builder, loc, 1);
  for (size_t i = sizes.size(); i-- > 0;) {
    strides[i] = ShapedType::isDynamic(known[i])
                     ? OpFoldResult(product)
                     : builder.getIndexAttr(known[i]);
    product = builder.createOrFold<arith::MulIOp>(
        loc, product, getValueOrCreateConstantIndexOp(builder, loc, sizes[i]));
  }
  return memref::ReinterpretCastOp::create(
      builder, loc, type, buffer, builder.getIndexAttr(0), sizes, strides);
}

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
    if (!result || !function.getArgAttr(result.getArgNumber(), kResultAttr) ||
        !alloc ||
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

/// Computes sizes at the start of a function.
class SizeHoister {
public:
  explicit SizeHoister(func::FuncOp function)
      : builder(function.getLoc(), function.getBody()), function(function) {}

  /// Null if the size is not the same throughout the call.
  Value hoist(Value size) {
    if (Value done = hoisted.lookup(size))
      return done;
    if (auto argument = dyn_cast<BlockArgument>(size))
      return argument.getOwner() == &function.front() ? size : nullptr;
    Operation *op = size.getDefiningOp();
    if (auto dim = dyn_cast<memref::DimOp>(op); dim && dim.getConstantIndex()) {
      if (auto view =
              dim.getSource().getDefiningOp<memref::ReinterpretCastOp>())
        return hoist(view.getMixedSizes()[*dim.getConstantIndex()]);
    }
    if (!isMemoryEffectFree(op) || op->getNumRegions() != 0)
      return nullptr;
    SmallVector<Value> operands = llvm::map_to_vector(
        op->getOperands(), [&](Value operand) { return hoist(operand); });
    if (llvm::is_contained(operands, nullptr))
      return nullptr;
    // Where the division never ran, its divisor has not been checked.
    if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
            arith::CeilDivSIOp, arith::CeilDivUIOp, arith::FloorDivSIOp>(op) &&
        op->getBlock() != &function.front()) {
      auto constant = [&](int64_t value) {
        return arith::ConstantOp::create(
            builder, builder.getIntegerAttr(size.getType(), value));
      };
      Value isZero = builder.createOrFold<arith::CmpIOp>(
          arith::CmpIPredicate::eq, operands[1], constant(0));
      operands[1] = builder.createOrFold<arith::SelectOp>(isZero, constant(1),
                                                          operands[1]);
    }
    Operation *copy = builder.clone(*op);
    copy->setOperands(operands);
    return hoisted[size] =
               copy->getResult(cast<OpResult>(size).getResultNumber());
  }
  Value hoist(OpFoldResult size) {
    std::optional<int64_t> known = getConstantIntValue(size);
    return known ? number(*known) : hoist(cast<Value>(size));
  }
  Value number(int64_t value) {
    return arith::ConstantIndexOp::create(builder, value);
  }

  /// Null as for `hoist`.
  Value getBytes(memref::AllocOp alloc) {
    Value bytes =
        number(llvm::divideCeil(alloc.getType().getElementTypeBitWidth(), 8U));
    for (OpFoldResult size : alloc.getMixedSizes()) {
      Value factor = hoist(size);
      if (!factor)
        return nullptr;
      bytes = builder.createOrFold<arith::MulIOp>(bytes, factor);
    }
    // In a loop that never runs, a size has not been checked.
    return builder.createOrFold<arith::MaxSIOp>(bytes, number(0));
  }

  ImplicitLocOpBuilder builder;

private:
  func::FuncOp function;
  DenseMap<Value, Value> hoisted;
};
} // namespace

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

  SizeHoister sizes(function);
  ImplicitLocOpBuilder &builder = sizes.builder;
  SmallVector<Slot> slots;
  for (auto [lifetime, alloc] : llvm::make_second_range(allocs)) {
    Value bytes = sizes.getBytes(alloc);
    if (!bytes)
      return emitError(alloc.getLoc(),
                       "a size must follow from the arguments' sizes and "
                       "scalars, and be the same in every iteration of a loop");
    Slot *slot = chooseSlot(slots, lifetime.first, bytes);
    if (!slot)
      slot = &slots.emplace_back(Slot{bytes, 0, {}});
    slot->bytes = builder.createOrFold<arith::MaxSIOp>(slot->bytes, bytes);
    slot->lastUse = std::max(slot->lastUse, lifetime.last);
    slot->allocs.push_back(alloc);
  }

  Value used = sizes.number(0);
  SmallVector<std::pair<memref::AllocOp, Value>> offsets;
  for (const Slot &slot : slots) {
    for (memref::AllocOp alloc : slot.allocs)
      offsets.emplace_back(alloc, used);
    Value end = builder.createOrFold<arith::AddIOp>(used, slot.bytes);
    end =
        builder.createOrFold<arith::AddIOp>(end, sizes.number(kAlignment - 1));
    used = builder.createOrFold<arith::AndIOp>(end, sizes.number(-kAlignment));
  }
  IRRewriter rewriter(function.getContext());
  for (auto [alloc, offset] : offsets) {
    rewriter.setInsertionPoint(alloc);
    rewriter.replaceOpWithNewOp<memref::ViewOp>(
        alloc, alloc.getType(), workspace, offset, alloc.getDynamicSizes());
  }
  return used;
}
