//===- ScalarSlicer.cpp - Computes sizes ahead of the work ----------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/Transforms/ScalarSlicer.h"

#include "Dialect/Pluck/IR/Internal/HostOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::pluck;

ScalarSlicer::ScalarSlicer(func::FuncOp function, Block &block,
                           ValueRange arguments)
    : builder(ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &block)),
      entered{{&function.front(), nullptr}} {
  mapping.map(function.getArguments().take_front(arguments.size()), arguments);
}

Value ScalarSlicer::copy(OpFoldResult size) {
  std::optional<int64_t> known = getConstantIntValue(size);
  return known ? arith::ConstantIndexOp::create(builder, *known)
               : copy(cast<Value>(size));
}

std::optional<SmallVector<Value>> ScalarSlicer::copy(ValueRange scalars) {
  SmallVector<Value> copied;
  for (Value scalar : scalars)
    if (!copied.emplace_back(copy(scalar)))
      return std::nullopt;
  return copied;
}

Value ScalarSlicer::copyDim(Value memref, int64_t dimension) {
  if (Value argument = mapping.lookupOrNull(memref))
    return builder.createOrFold<memref::DimOp>(argument, dimension);
  if (auto view = memref.getDefiningOp<memref::ReinterpretCastOp>())
    return copy(view.getMixedSizes()[dimension]);
  if (auto castOp = memref.getDefiningOp<memref::CastOp>())
    return copyDim(castOp.getSource(), dimension);
  // It is taken out meanwhile, in case it needs this very size.
  Value size = std::exchange(knownSizes[{memref, dimension}], nullptr);
  Value copied = size ? copy(size) : nullptr;
  knownSizes[{memref, dimension}] = size;
  if (copied)
    return copied;

  auto type = dyn_cast<MemRefType>(memref.getType());
  if (type && !type.isDynamicDim(dimension))
    return arith::ConstantIndexOp::create(builder, type.getDimSize(dimension));
  if (auto alloc = memref.getDefiningOp<memref::AllocOp>())
    return copy(alloc.getMixedSizes()[dimension]);
  // The CPU's code chooses between buffers of one size by what it has read.
  auto copyCommon = [&](Value first, Value second) -> Value {
    Value x = copyDim(first, dimension), y = copyDim(second, dimension);
    return x && y && isEqualConstantIntOrValue(x, y) ? x : nullptr;
  };
  if (auto choice = memref.getDefiningOp<arith::SelectOp>())
    return copyCommon(choice.getTrueValue(), choice.getFalseValue());
  if (auto branch = memref.getDefiningOp<scf::IfOp>()) {
    unsigned number = cast<OpResult>(memref).getResultNumber();
    return copyCommon(branch.thenYield().getOperand(number),
                      branch.elseYield().getOperand(number));
  }
  return nullptr;
}

/// Where a division never ran, its divisor has not been checked.
void ScalarSlicer::guardDivisor(Operation *op, SmallVector<Value> &operands) {
  using namespace arith;
  bool isSigned = isa<DivSIOp, RemSIOp, CeilDivSIOp, FloorDivSIOp>(op);
  if (!isSigned && !isa<DivUIOp, RemUIOp, CeilDivUIOp>(op))
    return;
  Type type = operands[1].getType();
  unsigned width = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  auto equals = [&](Value x, const APInt &number) {
    return builder.createOrFold<CmpIOp>(
        CmpIPredicate::eq, x,
        ConstantOp::create(builder, builder.getIntegerAttr(type, number)));
  };
  Value traps = equals(operands[1], APInt::getZero(width));
  if (isSigned) {
    Value isLeast = equals(operands[0], APInt::getSignedMinValue(width));
    traps = builder.createOrFold<OrIOp>(
        traps, builder.createOrFold<AndIOp>(
                   isLeast, equals(operands[1], APInt::getAllOnes(width))));
  }
  operands[1] = builder.createOrFold<SelectOp>(
      traps, ConstantOp::create(builder, builder.getOneAttr(type)),
      operands[1]);
}

Value ScalarSlicer::copy(Value scalar) {
  if (Value done = mapping.lookupOrNull(scalar))
    return done;
  Operation *op = scalar.getDefiningOp();
  if (!op || !(scalar.getType().isIntOrIndexOrFloat() || isa<ListOp>(op)))
    return nullptr;
  // It stays outside the loops that it was outside of.
  OpBuilder::InsertionGuard guard(builder);
  if (Operation *inner = entered.lookup(op->getBlock()))
    builder.setInsertionPoint(inner);
  bool isSureToRun = entered.contains(op->getBlock());

  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    if (isSureToRun)
      (void)copyLoop(loop, {}, [](SmallVector<Value> &) { return success(); });
  } else if (auto dim = dyn_cast<memref::DimOp>(op)) {
    if (std::optional<int64_t> dimension = dim.getConstantIndex())
      if (Value size = copyDim(dim.getSource(), *dimension))
        mapping.map(scalar, size);
  } else if (isMemoryEffectFree(op) && op->getNumRegions() == 0) {
    std::optional<SmallVector<Value>> operands =
        copy(ValueRange(op->getOperands()));
    if (!operands)
      return nullptr;
    if (!isSureToRun)
      guardDivisor(op, *operands);
    builder.clone(*op, mapping)->setOperands(*operands);
  }
  return mapping.lookupOrNull(scalar);
}

FailureOr<SmallVector<Value>> ScalarSlicer::copyLoop(
    scf::ForOp loop, ValueRange extra,
    function_ref<LogicalResult(SmallVector<Value> &)> addToBody) {
  auto keepScalars = [](ValueRange values) {
    return llvm::filter_to_vector(
        values, [](Value x) { return x.getType().isIntOrIndexOrFloat(); });
  };
  std::optional<SmallVector<Value>> operands =
      copy(ValueRange(keepScalars(loop.getOperands())));
  if (!operands)
    return failure();
  llvm::append_range(*operands, extra);
  auto shell =
      scf::ForOp::create(builder, loop.getLoc(), (*operands)[0], (*operands)[1],
                         (*operands)[2], ValueRange(*operands).drop_front(3),
                         [](OpBuilder &, Location, Value, ValueRange) {});

  // What is copied inside the loop is not there after it.
  IRMapping outerMapping = mapping;
  DenseMap<Block *, Operation *> outerEntered = entered;
  entered[loop->getBlock()] = shell;
  entered[loop.getBody()] = nullptr;
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(shell.getBody());
  mapping.map(keepScalars(loop.getBody()->getArguments()),
              shell.getBody()->getArguments());
  SmallVector<Value> more(
      ValueRange(shell.getRegionIterArgs()).take_back(extra.size()));
  std::optional<SmallVector<Value>> yielded;
  if (succeeded(addToBody(more)))
    yielded = copy(ValueRange(keepScalars(loop.getYieldedValues())));
  mapping = std::move(outerMapping);
  entered = std::move(outerEntered);
  if (!yielded) {
    shell.erase();
    return failure();
  }
  llvm::append_range(*yielded, more);
  scf::YieldOp::create(builder, *yielded);
  mapping.map(keepScalars(loop.getResults()), shell.getResults());
  return SmallVector<Value>(shell.getResults().take_back(extra.size()));
}
