//===- recc.cpp - A compiler that embeds Pluck ----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// `recc FILE pluck|linalg|TARGET` lowers the dialect `rec` to Pluck's. It
// prints that, or the portable linalg, or the C for a chip.
//
//===----------------------------------------------------------------------===//

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Transforms/DialectConversion.h"
#include "pluck/Conversion/Passes.h"
#include "pluck/Dialect/Pluck/IR/PluckOps.h"
#include "pluck/Pipelines/Compile.h"
#include "pluck/Pipelines/Registration.h"

using namespace mlir;

namespace {
/// Takes a matrix of ratings and a list of users, and gives each user's best
/// items. A larger dialect would be written in ODS.
struct RecommendOp
    : Op<RecommendOp, OpTrait::NOperands<2>::Impl, OpTrait::OneResult> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(RecommendOp)
  using Op::Op;
  static StringRef getOperationName() { return "rec.recommend"; }
  static ArrayRef<StringRef> getAttributeNames() { return {}; }

  RankedTensorType getItemsType() {
    return dyn_cast<RankedTensorType>((*this)->getResultTypes()[0]);
  }
  LogicalResult verify() {
    if (!llvm::all_of((*this)->getOperandTypes(),
                      llvm::IsaPred<RankedTensorType>) ||
        !getItemsType() || getItemsType().getRank() != 2 ||
        getItemsType().isDynamicDim(1))
      return emitOpError(
          "requires ranked tensors, and a static number of items");
    return success();
  }
};

struct RecDialect : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(RecDialect)
  explicit RecDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, TypeID::get<RecDialect>()) {
    addOperations<RecommendOp>();
  }
  static StringRef getDialectNamespace() { return "rec"; }
};
} // namespace

static LogicalResult lowerRecommend(RecommendOp op, PatternRewriter &rewriter) {
  RankedTensorType items = op.getItemsType();
  Value rows = pluck::EmbeddingLookupOp::create(
      rewriter, op.getLoc(), op->getOperand(0), op->getOperand(1));
  auto best = pluck::TopKOp::create(rewriter, op.getLoc(), rows,
                                    rewriter.getIndexAttr(items.getDimSize(1)),
                                    items.getElementType());
  rewriter.replaceOp(op, best.getIndices());
  return success();
}

/// With `toLinalg`, one conversion goes on from Pluck's ops to upstream's.
static LogicalResult lower(ModuleOp module, bool toLinalg) {
  MLIRContext *context = module.getContext();
  RewritePatternSet patterns(context);
  patterns.add(lowerRecommend);
  ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  target.addIllegalDialect<RecDialect>();
  if (toLinalg) {
    pluck::populatePluckToLinalgPatterns(patterns);
    target.addIllegalDialect<pluck::PluckDialect>();
  }
  return failure(
      failed(applyPartialConversion(module, target, std::move(patterns))) ||
      failed(verify(module)));
}

int main(int argc, char **argv) {
  if (argc != 3) {
    llvm::errs() << "usage: recc FILE pluck|linalg|sm_80|sm_90|...\n";
    return 1;
  }
  StringRef goal = argv[2];
  DialectRegistry registry;
  registry.insert<RecDialect>();
  pluck::registerDialects(registry);
  MLIRContext context(registry);
  context.loadAllAvailableDialects();

  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(argv[1], &context);
  if (!module || failed(lower(*module, goal == "linalg")))
    return 1;
  if (goal == "pluck" || goal == "linalg") {
    module->print(llvm::outs());
    return 0;
  }
  FailureOr<pluck::CompiledProgram> program =
      pluck::compile(*module, {.target = goal.str(), .prefix = "rec"});
  if (failed(program))
    return 1;
  llvm::outs() << program->source;
  return 0;
}
