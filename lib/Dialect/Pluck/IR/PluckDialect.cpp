//===- PluckDialect.cpp - The Pluck dialect -------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "pluck/Dialect/Pluck/IR/PluckDialect.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/InliningUtils.h"
#include "pluck/Dialect/Pluck/IR/Enums.h"

using namespace mlir;
using namespace mlir::pluck;

#include "pluck/Dialect/Pluck/IR/Enums.cpp.inc"
#include "pluck/Dialect/Pluck/IR/PluckDialect.cpp.inc"

namespace {
struct PluckInliner : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
};
} // namespace

void PluckDialect::initialize() {
  registerAttentionOps();
  registerBagOps();
  registerDispatchOps();
  registerEmbeddingOps();
  registerHostOps();
  registerMoEOps();
  registerSampleOps();
  registerTopKOps();
  registerProgramAttrs();
  registerBytecodeInterface();
  addInterfaces<PluckInliner>();
}

Operation *PluckDialect::materializeConstant(OpBuilder &builder,
                                             Attribute value, Type type,
                                             Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}
