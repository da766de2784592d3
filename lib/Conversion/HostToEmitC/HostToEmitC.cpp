//===- HostToEmitC.cpp - Plans and launches to C --------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/HostToEmitC/FlattenFunction.h"
#include "mlir/Conversion/ArithToEmitC/ArithToEmitC.h"
#include "mlir/Conversion/FuncToEmitC/FuncToEmitC.h"
#include "mlir/Conversion/SCFToEmitC/SCFToEmitC.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/EmitC/IR/EmitC.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/RegionUtils.h"
#include "pluck/Conversion/Passes.h"
#include "pluck/Dialect/Pluck/Transforms/Passes.h"

namespace mlir::pluck {
#define GEN_PASS_DEF_CONVERTHOSTTOEMITCPASS
#include "pluck/Conversion/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;

/// Replaces the module's contents by flat copies of its plans and, if it has
/// kernels, of their functions.
static LogicalResult flattenModule(ModuleOp module) {
  SmallVector<Operation *> originals(llvm::make_pointer_range(module.getOps()));
  bool launches = !module.getOps<gpu::GPUModuleOp>().empty();
  llvm::StringMap<int> kernelNumbers;
  module.walk([&](gpu::GPUFuncOp kernel) {
    kernelNumbers.try_emplace(kernel.getName(), kernelNumbers.size());
  });

  // C has no operator for counting leading zeros.
  RewritePatternSet patterns(module.getContext());
  math::populateExpansionPatterns(patterns, {"ctlz"});
  FrozenRewritePatternSet expansion(std::move(patterns));
  auto flatten = [&](func::FuncOp function, const Twine &name, bool isPlan) {
    return succeeded(applyPatternsGreedily(function, expansion)) &&
           succeeded(
               flattenFunction(function, name.str(), isPlan, kernelNumbers));
  };

  DenseSet<Attribute> plannedNames;
  for (Operation *op : originals)
    plannedNames.insert(op->getAttr(kPlanOfAttr));
  for (auto function : module.getOps<func::FuncOp>())
    if (function.isPublic() && !function->hasAttr(kPlanOfAttr) &&
        !plannedNames.contains(function.getSymNameAttr()))
      return function.emitOpError(
          "has no plan; run --pluck-plan-workspace first");

  int entry = 0;
  for (Operation *op : originals) {
    auto planned = op->getAttrOfType<StringAttr>(kPlanOfAttr);
    if (!planned)
      continue;
    auto function = module.lookupSymbol<func::FuncOp>(planned);
    if (!function || !isa<func::FuncOp>(op))
      return op->emitOpError("is not the plan of a function");
    if (!flatten(cast<func::FuncOp>(op), "pluck_plan_" + Twine(entry), true) ||
        (launches && !flatten(function, "pluck_run_" + Twine(entry), false)))
      return failure();
    ++entry;
  }
  for (Operation *op : originals)
    op->erase();
  module->setAttrs(ArrayRef<NamedAttribute>());
  return success();
}

static LogicalResult convertToEmitC(ModuleOp module) {
  RewritePatternSet expansions(module.getContext());
  arith::populateArithExpandOpsPatterns(expansions);
  if (failed(applyPatternsGreedily(module, std::move(expansions))))
    return failure();

  TypeConverter types;
  types.addConversion([](Type type) { return type; });
  RewritePatternSet patterns(module.getContext());
  populateArithToEmitCPatterns(types, patterns);
  populateSCFToEmitCConversionPatterns(patterns, types);
  populateFuncToEmitCPatterns(types, patterns);
  ConversionTarget target(*module.getContext());
  target.addLegalDialect<emitc::EmitCDialect>();
  target.addLegalOp<ModuleOp>();
  return applyFullConversion(module, target, std::move(patterns));
}

/// C compilers warn of parameters and variables that nothing reads.
static void markUnused(emitc::FuncOp function) {
  OpBuilder builder(function.getBody());
  auto mark = [&](Value value) {
    builder.setInsertionPointAfterValue(value);
    if (value.use_empty())
      emitc::VerbatimOp::create(builder, value.getLoc(), "(void){};", value);
  };
  llvm::for_each(function.getArguments(), mark);
  function.walk([&](Operation *op) { llvm::for_each(op->getResults(), mark); });
}

namespace {
struct ConvertHostToEmitC
    : pluck::impl::ConvertHostToEmitCPassBase<ConvertHostToEmitC> {
  void runOnOperation() final {
    if (failed(flattenModule(getOperation())) ||
        failed(convertToEmitC(getOperation())))
      return signalPassFailure();
    getOperation().walk(markUnused);
  }
};
} // namespace
