//===- NumberFaultSites.cpp - The table of faults -------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "mlir/IR/Builders.h"
#include "pluck/Dialect/Pluck/IR/Operator.h"
#include "pluck/Dialect/Pluck/Transforms/Passes.h"

namespace mlir::pluck {
#define GEN_PASS_DEF_NUMBERFAULTSITESPASS
#include "pluck/Dialect/Pluck/Transforms/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;

namespace {
struct NumberFaultSites
    : pluck::impl::NumberFaultSitesPassBase<NumberFaultSites> {
  void runOnOperation() final {
    Builder builder(&getContext());
    SmallVector<Attribute> sites;
    getOperation().walk([&](OperatorInterface op) {
      op->removeAttr(kFaultSiteAttr);
      if (op.getFaultKinds().empty())
        return;
      auto first = static_cast<int64_t>(sites.size()) + 1;
      op->setAttr(kFaultSiteAttr, builder.getI64IntegerAttr(first));
      for (const FaultKind &kind : op.getFaultKinds())
        sites.push_back(builder.getDictionaryAttr(
            {{"op", op->getName().getIdentifier()},
             {"location", LocationAttr(op.getLoc())},
             {"operand", builder.getStringAttr(kind.operand)},
             {"rule", builder.getStringAttr(kind.rule)}}));
    });
    getOperation()->setAttr(kFaultSitesAttr, builder.getArrayAttr(sites));
  }
};
} // namespace
