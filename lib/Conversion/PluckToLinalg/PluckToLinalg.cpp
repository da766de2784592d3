//===- PluckToLinalg.cpp - The portable lowering --------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/PluckToLinalg/TensorBuilder.h"
#include "Dialect/Pluck/IR/PublicOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "pluck/Conversion/Passes.h"
#include "pluck/Dialect/Pluck/IR/DispatchOps.h"

namespace mlir::pluck {
#define GEN_PASS_DEF_CONVERTPLUCKTOLINALGPASS
#include "pluck/Conversion/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;

static void lower(OperatorInterface op, bool reportFaults) {
  forEachPublicOp([&]<typename OpTy>() {
    if (auto typed = dyn_cast<OpTy>(*op)) {
      TensorBuilder builder(op, reportFaults);
      op->replaceAllUsesWith(llvm::map_to_vector(lowerToLinalg(builder, typed),
                                                 std::mem_fn(&Tensor::get)));
    }
  });
  op->erase();
}

namespace {
struct ConvertPluckToLinalg
    : pluck::impl::ConvertPluckToLinalgPassBase<ConvertPluckToLinalg> {
  using Base::Base;

  void runOnOperation() final {
    ModuleOp module = getOperation();
    if (reportFaults && !module.lookupSymbol(kReportFaultFunction)) {
      auto builder = OpBuilder::atBlockBegin(module.getBody());
      SmallVector<Type> inputs(3, builder.getI64Type());
      func::FuncOp::create(builder, module.getLoc(), kReportFaultFunction,
                           builder.getFunctionType(inputs, {}))
          .setPrivate();
    }
    module.walk([&](OperatorInterface op) { lower(op, reportFaults); });
    module.walk([&](FaultOp fault) {
      if (TensorBuilder b(fault, reportFaults); b.reportsFaults())
        b.reportFault(b.boolean(true), 0, Int(b, fault.getPosition()),
                      Int(b, fault.getValue()));
      fault.replaceAllUsesWith(fault.getSubstitute());
      fault.erase();
    });
  }
};
} // namespace
