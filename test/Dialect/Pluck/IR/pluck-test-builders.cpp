//===- pluck-test-builders.cpp - Each op's C++ builder --------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Builds each op, and prints its results' types or the verifier's error.
//
//===----------------------------------------------------------------------===//

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Verifier.h"
#include "pluck/Dialect/Pluck/IR/PluckOps.h"
#include "llvm/Support/InterleavedRange.h"

using namespace mlir;
using namespace mlir::pluck;

int main() {
  MLIRContext context;
  context.loadDialect<PluckDialect>();
  context.printOpOnDiagnostic(false);
  context.getDiagEngine().registerHandler(
      [](Diagnostic &diagnostic) { llvm::outs() << diagnostic << "\n"; });
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
  auto b =
      ImplicitLocOpBuilder::atBlockEnd(module->getLoc(), module->getBody());
  auto value = [&](Type type) {
    return UnrealizedConversionCastOp::create(b, type, ValueRange())
        .getResult(0);
  };
  auto tensor = [&](const Twine &type) {
    return value(parseType(("tensor<" + type + ">").str(), &context));
  };

  OpFoldResult five = b.getIndexAttr(5), any = value(b.getIndexType());
  Value table = tensor("9x4xf16"), ids = tensor("6xi32"),
        offsets = tensor("3xi64"), bags = tensor("2x4xf16"),
        slots = tensor("2x3xi32");
  TopKOp::create(b, table, five, b.getI64Type(), TopKClauses{.dim = 0});
  TopKOp::create(b, table, any, b.getI32Type());
  SampleOp::create(b, table, tensor("?xf32"), b.getI32Type(),
                   SampleClauses{.cutoffs = true});
  EmbeddingLookupOp::create(b, table, slots);
  EmbeddingLookupGradOp::create(b, tensor("6x4xf16"), ids, five);
  EmbeddingLookupSparseGradOp::create(b, tensor("2x3x4xf16"), slots, any);
  EmbeddingRenormOp::create(b, table, ids, 1.0);
  EmbeddingUpdateOp::create(b, table, ids, tensor("6x4xf16"), UpdateMode::Set);
  EmbeddingAdagradOp::create(b, table, tensor("9xf32"), ids, tensor("6x4xf16"),
                             b.getF64FloatAttr(0.1));
  EmbeddingBagOp::create(b, table, ids, offsets, BagMode::Sum);
  EmbeddingBagGradOp::create(b, bags, ids, offsets, any, BagMode::Sum);
  EmbeddingBagSparseGradOp::create(b, bags, ids, offsets, five, BagMode::Sum);
  EmbeddingBagWeightsGradOp::create(b, bags, table, ids, offsets);
  MoEGateOp::create(b, tensor("?x8xbf16"), 3);
  MoEDispatchOp::create(
      b, bags, slots, 7,
      MoEDispatchClauses{.scales = tensor("2xf32"), .align = 4});
  MoEDispatchOp::create(b, tensor("2x40xf16"), slots, 7,
                        MoEDispatchClauses{.expertMap = ids, .quantize = 16});
  MoEReRoutingOp::create(b, table, slots, b.getI64Type());
  MoECombineOp::create(b, table, slots);
  MoECombineGradOp::create(b, bags, slots, five);
  MoECombineWeightsGradOp::create(b, bags, table, slots, b.getF32Type());
  Value q = tensor("?x4x8x16xf16"), k = tensor("?x2x9x16xf16"),
        v = tensor("?x2x9x32xf16"), starts = tensor("1x1x9xi32"),
        columns = tensor("1x1x?xi32");
  auto forward = SparseAttentionOp::create(b, q, k, v, starts, columns,
                                           AttentionClauses{.withLse = true});
  SparseAttentionGradOp::create(b, q, k, v, starts, columns, forward.getOut(),
                                forward.getLse(), forward.getOut());
  SelectedAttentionOp::create(b, q, k, v, tensor("?x2x8x5xi64"));
  EmbeddingBagOp::create(b, tensor("f16"), ids, offsets, BagMode::Sum);
  SparseAttentionOp::create(b, table, table, table, starts, columns);

  for (auto op : module->getOps<OperatorInterface>())
    if (succeeded(verify(op)))
      llvm::outs() << op->getName() << " -> "
                   << llvm::interleaved(op->getResultTypes()) << "\n";
}
