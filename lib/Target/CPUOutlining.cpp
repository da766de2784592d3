//===- CPUOutlining.cpp - One function for ops that are alike -------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Fingerprint.h"
#include "Dialect/Pluck/IR/Elements.h"
#include "Target/CPU.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::pluck;

void pluck::outlineComputations(ModuleOp module) {
  SmallVector<Operation *> ops;
  module.walk([&](linalg::LinalgOp op) {
    if (op->hasAttr(kElementsAttr) || op->hasAttr(kProductAttr))
      ops.push_back(op);
  });
  llvm::StringMap<func::FuncOp> functions;
  for (Operation *op : ops) {
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    // A fault's site differs from layer to layer, so it is an argument. Other
    // constants are copied into the function.
    SetVector<Value> sites, inputs, used(llvm::from_range, op->getOperands());
    op->walk([&](func::CallOp report) {
      Value site =
          builder.clone(*report.getOperand(0).getDefiningOp())->getResult(0);
      report.setOperand(0, site);
      sites.insert(site);
    });
    getUsedValuesDefinedAbove(op->getRegions(), used);

    OpBuilder inner(op->getContext());
    auto function = func::FuncOp::create(
        inner, op->getLoc(), ("pluck_part" + Twine(functions.size())).str(),
        inner.getFunctionType({}, {}));
    Block *body = inner.createBlock(&function.getBody());
    IRMapping mapping;
    for (Value value : used) {
      if (value.getDefiningOp<arith::ConstantOp>() && !sites.contains(value)) {
        inner.clone(*value.getDefiningOp(), mapping);
        continue;
      }
      mapping.map(value, body->addArgument(value.getType(), op->getLoc()));
      inputs.insert(value);
    }
    inner.clone(*op, mapping);
    func::ReturnOp::create(inner, op->getLoc());
    function.setType(inner.getFunctionType(body->getArgumentTypes(), {}));
    function.setPrivate();
    function->setAttr("passthrough", inner.getStrArrayAttr({"noinline"}));

    auto [entry, isNew] =
        functions.try_emplace(getFingerprint(function), function);
    if (isNew)
      module.push_back(function);
    else
      function.erase();
    func::CallOp::create(builder, entry->second, inputs.getArrayRef());
    op->erase();
  }
}
