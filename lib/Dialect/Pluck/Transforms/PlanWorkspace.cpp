//===- PlanWorkspace.cpp - Scratch and plans ------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"
#include "pluck/Dialect/Pluck/IR/HostOps.h"
#include "pluck/Dialect/Pluck/Transforms/Passes.h"

#include <map>

namespace mlir::pluck {
#define GEN_PASS_DEF_PLANWORKSPACEPASS
#include "pluck/Dialect/Pluck/Transforms/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;

static constexpr int64_t kAlignment = 256;

/// Replaces the allocations by views of `workspace`, and gives its size.
static FailureOr<Value> placeScratch(func::FuncOp function, Value workspace) {
  ImplicitLocOpBuilder builder(function.getLoc(), function.getBody());
  auto number = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(builder, value);
  };
  Value used = number(0);
  WalkResult walk = function.walk([&](memref::AllocOp alloc) -> WalkResult {
    if (alloc->getParentOp() != function)
      return alloc.emitOpError("cannot be planned inside control flow");
    builder.setInsertionPoint(alloc);
    MemRefType type = alloc.getType();
    Value bytes = number(llvm::divideCeil(type.getElementTypeBitWidth(), 8U));
    for (OpFoldResult size : alloc.getMixedSizes())
      bytes = builder.createOrFold<arith::MulIOp>(
          bytes,
          getValueOrCreateConstantIndexOp(builder, alloc.getLoc(), size));
    alloc.replaceAllUsesWith(memref::ViewOp::create(builder, type, workspace,
                                                    used,
                                                    alloc.getDynamicSizes())
                                 .getResult());
    Value end = builder.createOrFold<arith::AddIOp>(used, bytes);
    end = builder.createOrFold<arith::AddIOp>(end, number(kAlignment - 1));
    used = builder.createOrFold<arith::AndIOp>(end, number(-kAlignment));
    alloc.erase();
    return WalkResult::advance();
  });
  if (walk.wasInterrupted())
    return failure();
  return used;
}

namespace {
/// Copies into the plan the scalar ops that a value of the function needs.
class Slicer {
public:
  Slicer(func::FuncOp function, func::FuncOp plan)
      : builder(OpBuilder::atBlockEnd(plan.addEntryBlock())),
        inputs(function.getArguments().take_front(plan.getNumArguments())) {
    mapping.map(inputs, plan.getArguments());
    auto size = function.front().getTerminator()->operand_begin();
    // The buffer of each result, in order. It is an input where it is in place.
    std::map<int64_t, BlockArgument> results;
    for (BlockArgument argument : function.getArguments())
      for (StringRef name : {kResultAttr, kInPlaceAttr})
        if (auto number = function.getArgAttrOfType<IntegerAttr>(
                argument.getArgNumber(), name))
          results[number.getInt()] = argument;
    for (BlockArgument result : llvm::make_second_range(results)) {
      auto type = cast<MemRefType>(result.getType());
      for (int64_t i = 0; i < type.getRank(); ++i)
        if (type.isDynamicDim(i))
          resultSizes[{result, i}] = *size++;
    }
  }

  /// Copies `op` after everything that it needs.
  LogicalResult copy(Operation *op) {
    for (Value operand : op->getOperands())
      if (failed(copyDefinition(operand)))
        return failure();
    builder.clone(*op, mapping);
    return success();
  }

private:
  LogicalResult copyDefinition(Value value) {
    if (mapping.contains(value))
      return success();
    Operation *op = value.getDefiningOp();
    if (!op || !value.getType().isIntOrIndexOrFloat() ||
        !isMemoryEffectFree(op) || op->getNumRegions() != 0 ||
        !started.insert(value).second)
      return emitError(
          value.getLoc(),
          "a size must follow from the arguments' sizes and scalars");
    if (auto dim = dyn_cast<memref::DimOp>(op)) {
      if (Value size = resultSizes.lookup(
              {dim.getSource(), dim.getConstantIndex().value_or(-1)});
          size && !mapping.contains(dim.getSource())) {
        if (failed(copyDefinition(size)))
          return failure();
        mapping.map(value, mapping.lookup(size));
        return success();
      }
    }
    return copy(op);
  }

  OpBuilder builder;
  ValueRange inputs;
  IRMapping mapping;
  DenseSet<Value> started;
  DenseMap<std::pair<Value, int64_t>, Value> resultSizes;
};
} // namespace

static LogicalResult planFunction(func::FuncOp function, SymbolTable &symbols) {
  if (!function.getBody().hasOneBlock())
    return function.emitOpError("requires a body of one block");
  SmallVector<Type> inputs;
  for (BlockArgument argument : function.getArguments())
    if (!function.getArgAttr(argument.getArgNumber(), kResultAttr))
      inputs.push_back(argument.getType());
  Builder builder(function.getContext());
  if (failed(function.insertArgument(
          function.getNumArguments(),
          MemRefType::get({ShapedType::kDynamic}, builder.getI8Type()), {},
          function.getLoc())))
    return failure();
  FailureOr<Value> bytes =
      placeScratch(function, function.getArguments().back());
  if (failed(bytes))
    return failure();
  Operation *terminator = function.front().getTerminator();
  terminator->insertOperands(terminator->getNumOperands(), *bytes);

  auto plan = func::FuncOp::create(
      function.getLoc(), (function.getName() + "_plan").str(),
      builder.getFunctionType(inputs, terminator->getOperandTypes()));
  plan->setAttr(kPlanOfAttr, function.getSymNameAttr());
  symbols.insert(plan, function->getIterator());

  // Checks keep their order, so that each division follows the check on it.
  Slicer slicer(function, plan);
  for (auto check : llvm::make_early_inc_range(function.getOps<RequireOp>())) {
    if (failed(slicer.copy(check)))
      return failure();
    check.erase();
  }
  if (failed(slicer.copy(terminator)))
    return failure();
  terminator->setOperands({});
  function.setType(builder.getFunctionType(function.getArgumentTypes(), {}));
  return success();
}

namespace {
struct PlanWorkspace : pluck::impl::PlanWorkspacePassBase<PlanWorkspace> {
  void runOnOperation() final {
    SymbolTable symbols(getOperation());
    for (auto function : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (function.isPublic() && failed(planFunction(function, symbols)))
        return signalPassFailure();
  }
};
} // namespace
