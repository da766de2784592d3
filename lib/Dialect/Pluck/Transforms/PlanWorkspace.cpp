//===- PlanWorkspace.cpp - Scratch and plans ------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/Transforms/Buffers.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "pluck/Dialect/Pluck/IR/HostOps.h"
#include "pluck/Dialect/Pluck/Transforms/Passes.h"

#include "llvm/Support/SaveAndRestore.h"

#include <map>

namespace mlir::pluck {
#define GEN_PASS_DEF_PLANWORKSPACEPASS
#include "pluck/Dialect/Pluck/Transforms/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;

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

  /// Moves the checks of `block` into the plan, in order and inside their
  /// loops. So each division follows the check on it.
  LogicalResult moveChecks(Block &block) {
    for (Operation &op : llvm::make_early_inc_range(block)) {
      if (isa<RequireOp>(op)) {
        if (failed(copy(&op)))
          return failure();
        op.erase();
      } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
        if (loop.walk([](RequireOp) { return WalkResult::interrupt(); })
                .wasInterrupted() &&
            failed(moveChecks(loop)))
          return failure();
      }
    }
    return success();
  }

private:
  LogicalResult moveChecks(scf::ForOp loop) {
    Value bounds[] = {loop.getLowerBound(), loop.getUpperBound(),
                      loop.getStep()};
    for (Value &bound : bounds) {
      if (failed(copyDefinition(bound)))
        return failure();
      bound = mapping.lookup(bound);
    }
    // What is copied inside the loop is not there after it.
    llvm::SaveAndRestore savedMapping(mapping);
    llvm::SaveAndRestore savedStarted(started);
    auto shell = scf::ForOp::create(builder, loop.getLoc(), bounds[0],
                                    bounds[1], bounds[2]);
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(shell.getBody());
    mapping.map(loop.getInductionVar(), shell.getInductionVar());
    return moveChecks(*loop.getBody());
  }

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

  Slicer slicer(function, plan);
  if (failed(slicer.moveChecks(function.front())) ||
      failed(slicer.copy(terminator)))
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
