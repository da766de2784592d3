//===- StoreAsBits.cpp - Narrow floats as integers on the CPU -------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Target/CPU/CPU.h"

#include "Builder/Rules/SmallFloat.h"
#include "Dialect/Pluck/IR/Internal/Elements.h"
#include "Target/Passes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Verifier.h"

namespace mlir::pluck {
#define GEN_PASS_DEF_STOREASBITSPASS
#include "Target/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;
using namespace mlir::pluck::kernels;

namespace {
using ScalarBuilder = pluck::kernels::Builder;
} // namespace

static bool isStoredAsBits(Type type) {
  if (auto integer = dyn_cast<IntegerType>(type))
    return !integer.isSignless();
  return isa<FloatType>(type) && type.getIntOrFloatBitWidth() < 32;
}

static void expandConversion(Operation *op) {
  Type from = op->getOperand(0).getType();
  Type to = op->getResult(0).getType();
  ScalarBuilder builder(op->getLoc(), op);
  Float x(builder, op->getOperand(0));
  if (from.isF16() || from.isBF16())
    op->getResult(0).replaceAllUsesWith(widenSmallFloat(x).to(to).get());
  else if (to.isF16() || to.isBF16())
    op->getResult(0).replaceAllUsesWith(roundToSmallFloat(x, to).get());
  else
    return;

  op->erase();
}

static LogicalResult storeAsBits(ModuleOp module) {
  module.walk([](Operation *op) {
    if (isa<arith::SIToFPOp, arith::UIToFPOp>(op))
      widenHalves(op);
  });
  module.walk([](Operation *op) {
    if (isa<arith::ExtFOp, arith::TruncFOp>(op))
      expandConversion(op);
  });
  sortPureOps(module.getBody()->begin(), module.getBody()->end());

  AttrTypeReplacer replacer;
  auto toBits = [](Type type) {
    return IntegerType::get(type.getContext(), type.getIntOrFloatBitWidth());
  };
  replacer.addReplacement([&](Type type) -> std::optional<Type> {
    if (isStoredAsBits(type))
      return toBits(type);
    return std::nullopt;
  });
  replacer.addReplacement([&](Attribute attr) -> std::optional<Attribute> {
    if (auto dense = dyn_cast<DenseElementsAttr>(attr);
        dense && isStoredAsBits(dense.getElementType()))
      return dense.bitcast(toBits(dense.getElementType()));
    if (auto real = dyn_cast<FloatAttr>(attr);
        real && isStoredAsBits(real.getType()))
      return IntegerAttr::get(toBits(real.getType()),
                              real.getValue().bitcastToAPInt());
    return std::nullopt;
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  return verify(module);
}

namespace {
struct StoreAsBits : pluck::impl::StoreAsBitsPassBase<StoreAsBits> {
  void runOnOperation() final {
    if (failed(requireBuffers(getOperation())) ||
        failed(storeAsBits(getOperation())))
      signalPassFailure();
  }
};
} // namespace
