//===- HostToEmitC.cpp - Plans and launches to C --------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/HostToEmitC/FlattenFunction.h"
#include "Dialect/Pluck/IR/Internal/Elements.h"
#include "mlir/Conversion/ArithToEmitC/ArithToEmitC.h"
#include "mlir/Conversion/FuncToEmitC/FuncToEmitC.h"
#include "mlir/Conversion/SCFToEmitC/SCFToEmitC.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/EmitC/IR/EmitC.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/RegionUtils.h"
#include "pluck/Conversion/Passes.h"

namespace mlir::pluck {
#define GEN_PASS_DEF_CONVERTHOSTTOEMITCPASS
#include "pluck/Conversion/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;

/// Whether translation needs `op` besides the host's code.
static bool isTranslated(Operation *op) {
  auto global = dyn_cast<memref::GlobalOp>(op);
  return isa<gpu::GPUModuleOp, ModuleOp>(op) ||
         (global && isPool(global.getName()));
}

/// Replaces the functions of `module` by flat copies of its plans and, if it
/// has kernels, of their functions. Gives the module that holds those copies.
static FailureOr<ModuleOp> flattenModule(ModuleOp module) {
  SmallVector<Operation *> originals(llvm::make_pointer_range(module.getOps()));
  bool launches = !module.getOps<gpu::GPUModuleOp>().empty();
  llvm::StringMap<int> kernelNumbers;
  module.walk([&](FunctionOpInterface kernel) {
    if (gpu::GPUDialect::isKernel(kernel))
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

  DenseSet<StringAttr> plannedNames;
  for (Operation *op : originals)
    plannedNames.insert(marks::kPlanOf.get(op).value_or(nullptr));
  for (auto function : module.getOps<func::FuncOp>())
    if (function.isPublic() && !marks::kPlanOf.isOn(function) &&
        !plannedNames.contains(function.getSymNameAttr()))
      return function.emitOpError(
          "has no plan; run --pluck-plan-workspace first");

  int entry = 0;
  for (Operation *op : originals) {
    std::optional<StringAttr> planned = marks::kPlanOf.get(op);
    if (!planned)
      continue;
    auto function = module.lookupSymbol<func::FuncOp>(*planned);
    if ((launches && !function) || !isa<func::FuncOp>(op))
      return op->emitOpError("is not the plan of a function");
    if (!flatten(cast<func::FuncOp>(op), "pluck_plan_" + Twine(entry), true) ||
        (launches && !flatten(function, "pluck_run_" + Twine(entry), false)))
      return failure();
    ++entry;
  }
  bool isProgram = marks::kProgram.isOn(module);
  for (Operation *op : originals)
    if (!isProgram || !isTranslated(op))
      op->erase();
  if (!isProgram) {
    module->setAttrs(ArrayRef<NamedAttribute>());
    return module;
  }
  auto host = ModuleOp::create(module.getLoc(), kHostModule);
  for (auto flat : llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
    flat->moveBefore(host.getBody(), host.end());
  module.push_back(host);
  return host;
}

/// Upstream's expansion gives either of two zeros, where kernels put -0 first.
static void orderHostZeros(Operation *op) {
  using namespace arith;
  bool isMaximum = isa<MaximumFOp, MaxNumFOp>(op);
  if (!isMaximum && !isa<MinimumFOp, MinNumFOp>(op))
    return;
  ImplicitLocOpBuilder b(op->getLoc(), op->getNextNode());
  Value x = op->getOperand(0), y = op->getOperand(1), result = op->getResult(0);
  Value zero = ConstantOp::create(b, b.getZeroAttr(x.getType()));
  Value isZero = CmpFOp::create(b, CmpFPredicate::OEQ, x, zero);
  Value areZeros =
      AndIOp::create(b, isZero, CmpFOp::create(b, CmpFPredicate::OEQ, y, zero));
  // A sum of zeros is -0 only if both are.
  Value ordered =
      isMaximum ? AddFOp::create(b, x, y).getResult()
                : NegFOp::create(b, SubFOp::create(b, NegFOp::create(b, x), y))
                      .getResult();
  auto choice = SelectOp::create(b, areZeros, ordered, result);
  result.replaceAllUsesExcept(choice, choice);
}

/// C would compute narrow integers as `int`, which can overflow, and its `bool`
/// has neither a sign nor arithmetic.
static void widenNarrowIntegers(Operation *op) {
  using namespace arith;
  auto compare = dyn_cast<CmpIOp>(op);
  bool isSigned =
      isa<DivSIOp, RemSIOp, ShRSIOp, ExtSIOp>(op) ||
      (compare && stringifyEnum(compare.getPredicate()).starts_with("s"));
  if (!isSigned &&
      !isa<AddIOp, SubIOp, MulIOp, DivUIOp, RemUIOp, ShLIOp, ShRUIOp, CmpIOp>(
          op))
    return;
  Type narrow = op->getOperand(0).getType();
  if (narrow.getIntOrFloatBitWidth() >= (isa<ExtSIOp>(op) ? 8 : 32))
    return;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Value result = op->getResult(0);
  auto widen = [&](Value x, Type wide) -> Value {
    if (!isSigned || !narrow.isInteger(1))
      return convertScalarToDtype(b, b.getLoc(), x, wide, !isSigned);
    Value zero = ConstantIntOp::create(b, wide, 0);
    return SubIOp::create(b, zero, ExtUIOp::create(b, wide, x));
  };
  if (isa<ExtSIOp>(op)) {
    Value wide = widen(op->getOperand(0), b.getI64Type());
    result.replaceAllUsesWith(
        convertScalarToDtype(b, b.getLoc(), wide, result.getType(), false));
    return op->erase();
  }
  for (OpOperand &operand : op->getOpOperands())
    operand.set(widen(operand.get(), b.getI32Type()));
  if (isa<CmpIOp>(op))
    return;
  result.setType(b.getI32Type());
  b.setInsertionPointAfter(op);
  auto cut = TruncIOp::create(b, narrow, result);
  result.replaceAllUsesExcept(cut, cut);
}

static LogicalResult convertToEmitC(ModuleOp module) {
  module.walk(orderHostZeros);
  RewritePatternSet expansions(module.getContext());
  arith::populateArithExpandOpsPatterns(expansions);
  if (failed(applyPatternsGreedily(module, std::move(expansions))))
    return failure();
  module.walk(widenNarrowIntegers);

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

/// The checks of hundreds of tensors would take a C compiler minutes to
/// optimize.
static void markLong(emitc::FuncOp function) {
  constexpr int64_t kMostOptimizedOps = 10000;
  int64_t ops = 0;
  function.walk([&](Operation *) { ++ops; });
  if (ops > kMostOptimizedOps)
    function.setSpecifiersAttr(
        Builder(function).getStrArrayAttr({"static", "PLUCK_LONG"}));
}

namespace {
struct ConvertHostToEmitC
    : pluck::impl::ConvertHostToEmitCPassBase<ConvertHostToEmitC> {
  void runOnOperation() final {
    if (getOperation().getOps<func::FuncOp>().empty())
      return;
    FailureOr<ModuleOp> host = flattenModule(getOperation());
    if (failed(host) || failed(convertToEmitC(*host)))
      return signalPassFailure();
    host->walk(markUnused);
    if (*host != getOperation())
      host->walk(markLong);
    // A launch takes the address of each value, which must so be a variable.
    host->walk([](emitc::ExpressionOp op) { op.setDoNotInline(true); });
  }
};
} // namespace
