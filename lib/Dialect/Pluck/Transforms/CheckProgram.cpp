//===- CheckProgram.cpp - What a program may hold -------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "pluck/Dialect/Pluck/IR/Operator.h"
#include "pluck/Dialect/Pluck/Transforms/Passes.h"

namespace mlir::pluck {
#define GEN_PASS_DEF_CHECKPROGRAMPASS
#include "pluck/Dialect/Pluck/Transforms/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;

static bool isHostScalar(Type type) {
  return type.isIndex() || type.isF32() || type.isF64() ||
         type.isSignlessInteger(1) ||
         (type.isSignlessInteger() && isCopyable(type));
}

static bool isDeviceTensor(Type type) {
  return isPlainTensor(type) &&
         isStorable(cast<ShapedType>(type).getElementType());
}

static bool isHostArithmetic(Operation *op) {
  using namespace arith;
  return isa<AddFOp, AddIOp, AndIOp, CeilDivSIOp, CeilDivUIOp, CmpFOp, CmpIOp,
             ConstantOp, DivFOp, DivSIOp, DivUIOp, ExtFOp, ExtSIOp, ExtUIOp,
             FloorDivSIOp, FPToSIOp, FPToUIOp, IndexCastOp, IndexCastUIOp,
             MaximumFOp, MaxNumFOp, MaxSIOp, MaxUIOp, MinimumFOp, MinNumFOp,
             MinSIOp, MinUIOp, MulFOp, MulIOp, NegFOp, OrIOp, RemSIOp, RemUIOp,
             SelectOp, ShLIOp, ShRSIOp, ShRUIOp, SIToFPOp, SubFOp, SubIOp,
             TruncFOp, TruncIOp, UIToFPOp, XOrIOp>(op) &&
         llvm::all_of(op->getOperandTypes(), isHostScalar) &&
         llvm::all_of(op->getResultTypes(), isHostScalar);
}

static LogicalResult checkOp(Operation *op) {
  if (isa<OperatorInterface, func::ReturnOp>(op) || isHostArithmetic(op))
    return success();
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    std::optional<int64_t> index = dim.getConstantIndex();
    if (!index || *index < 0 || *index >= dim.getSource().getType().getRank())
      return op->emitOpError("requires a constant dimension within the rank");
    return success();
  }
  auto constant = dyn_cast<arith::ConstantOp>(op);
  if ((isa<tensor::CastOp>(op) ||
       (constant && isa<DenseElementsAttr>(constant.getValue()))) &&
      isDeviceTensor(op->getResult(0).getType()))
    return success();
  return op->emitOpError(
      "cannot be compiled: a function may hold Pluck's ops, dense constants, "
      "tensor.dim, tensor.cast, and arith on integer, f32 and f64 scalars");
}

static LogicalResult checkFunction(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitOpError("requires a body of one block");
  for (BlockArgument argument : function.getArguments()) {
    unsigned number = argument.getArgNumber();
    if (!isDeviceTensor(argument.getType()) &&
        !isHostScalar(argument.getType()))
      return function.emitOpError() << "requires argument " << number
                                    << " to be a dense tensor of rank 8 at "
                                       "most, or an integer, index, "
                                       "f32 or f64 scalar, but found "
                                    << argument.getType();
    for (NamedAttribute attr :
         function_interface_impl::getArgAttrs(function, number))
      if (attr.getName().strref().starts_with("pluck.") &&
          attr.getName() != kInPlaceAttr)
        return function.emitOpError() << "does not support " << attr.getName()
                                      << " on argument " << number;
  }
  for (auto [number, type] : llvm::enumerate(function.getResultTypes()))
    if (!isDeviceTensor(type))
      return function.emitOpError()
             << "requires result " << number
             << " to be a dense tensor of rank 8 at most, but found " << type;
  for (Operation &op : function.getOps())
    if (failed(checkOp(&op)))
      return failure();
  return verifyInPlaceArguments(function);
}

namespace {
struct CheckProgram : pluck::impl::CheckProgramPassBase<CheckProgram> {
  void runOnOperation() final {
    bool hasEntry = false;
    for (Operation &op : getOperation().getOps()) {
      auto function = dyn_cast<func::FuncOp>(op);
      if (!function) {
        op.emitOpError("cannot be compiled: a program holds only functions");
        return signalPassFailure();
      }
      hasEntry |= function.isPublic();
      if (function.isPublic() && failed(checkFunction(function)))
        signalPassFailure();
    }
    if (!hasEntry) {
      getOperation().emitError("requires a public function, but found none");
      signalPassFailure();
    }
  }
};
} // namespace
