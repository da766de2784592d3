//===- EmitCollectives.cpp - From collectives on memrefs to calls ---------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/IR/Collectives.h"
#include "Dialect/Pluck/IR/Elements.h"
#include "Kernels/Builder/Builder.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "pluck/Conversion/Passes.h"
#include "pluck/Dialect/Pluck/IR/HostOps.h"

namespace mlir::pluck {
#define GEN_PASS_DEF_EMITCOLLECTIVESPASS
#include "pluck/Conversion/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;
using kernels::Int;

static void emitCall(CollectiveOp op, int64_t group) {
  kernels::Builder b(op.getLoc(), op);
  Value input = op.getInput();
  auto type = cast<MemRefType>(input.getType());
  // Only kernels know where a constant lies.
  if (skipViews(input).getDefiningOp<memref::GetGlobalOp>()) {
    Value copy = memref::AllocOp::create(
        b, memref::getMixedSizes(b, op.getLoc(), input), type.getElementType());
    memref::CopyOp::create(b, input, copy)
        ->setAttr(kDenseAttr, b.getBoolAttr(true));
    input = copy;
  }
  auto kind = static_cast<CollectiveKind>(op.getKind());
  Int count = b.i64(1);
  for (int64_t i = 0; i < type.getRank(); ++i)
    count *= Int(b, b.createOrFold<memref::DimOp>(input, i)).to(64);
  if (kind == CollectiveKind::AllToAll || kind == CollectiveKind::ReduceScatter)
    count = count / op.getMembers().size();
  auto getAddress = [&](Value buffer) {
    return Int(b, memref::ExtractAlignedPointerAsIndexOp::create(
                      b, skipViews(buffer)))
        .to(64)
        .get();
  };
  func::CallOp::create(
      b, kCollectiveFunction, TypeRange(),
      ValueRange{
          b.i64(op.getKind()).get(), b.i64(group).get(), op.getFirst(),
          getAddress(input), getAddress(op.getOutput()), count.get(),
          b.i64(llvm::divideCeil(type.getElementTypeBitWidth(), 8U)).get()});
}

namespace {
struct EmitCollectives : pluck::impl::EmitCollectivesPassBase<EmitCollectives> {
  void runOnOperation() final {
    ModuleOp module = getOperation();
    SetVector<Attribute> groups;
    WalkResult walk = module.walk([&](CollectiveOp op) -> WalkResult {
      if (!op.hasPureBufferSemantics())
        return op.emitOpError("is on tensors; run --pluck-bufferize first");
      groups.insert(op.getMembersAttr());
      emitCall(op, llvm::find(groups, op.getMembersAttr()) - groups.begin());
      op.erase();
      return success();
    });
    if (walk.wasInterrupted())
      return signalPassFailure();
    if (groups.empty())
      return;
    auto builder = OpBuilder::atBlockBegin(module.getBody());
    module->setAttr(kGroupsAttr, builder.getArrayAttr(groups.getArrayRef()));
    func::FuncOp::create(
        builder, module.getLoc(), kCollectiveFunction,
        builder.getFunctionType(SmallVector<Type>(7, builder.getI64Type()), {}))
        .setPrivate();
  }
};
} // namespace
