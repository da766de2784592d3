//===- CheckProgram.cpp - What a program may hold -------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/IR/Internal/Elements.h"
#include "Dialect/Pluck/IR/Internal/HostOps.h"
#include "Dialect/Pluck/IR/Internal/Marks.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "pluck/Dialect/Pluck/IR/Operator.h"
#include "pluck/Dialect/Pluck/Transforms/Passes.h"

namespace mlir::pluck {
#define GEN_PASS_DEF_CHECKPROGRAMPASS
#include "pluck/Dialect/Pluck/Transforms/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;

/// Why an op that the front ends are known to write cannot be compiled. Empty
/// for any other.
static std::string explain(Operation *op) {
  StringRef dialect = op->getName().getDialectNamespace();
  if (dialect == "ml_program")
    return "a program keeps no state between calls. torch-mlir keeps the seed "
           "of its random numbers this way; pass such numbers in as an "
           "argument";
  if (dialect == "complex")
    return "Pluck has no complex numbers";
  if (isa<arith::ScalingExtFOp, arith::ScalingTruncFOp>(op))
    return "Pluck has no block scaling; write it as a conversion and a product";
  if (isa<arith::TruncFOp>(op) && op->getResult(0).getType().isFloat() &&
      op->getResult(0).getType().getIntOrFloatBitWidth() == 8)
    return "a conversion to fp8 must round to nearest even, into a type with a "
           "sign";
  if (isa<arith::ConstantOp>(op) && isa<TensorType>(op->getResult(0).getType()))
    return "a tensor's constant must be dense, or a dense_resource";
  if (auto loop = dyn_cast<scf::ForOp>(op); loop && loop.getUnsignedCmp())
    return "its bounds must be compared as signed numbers; drop 'unsigned'";
  if (isa<cf::AssertOp>(op))
    return "inside an element's computation, it must stand in a block that "
           "yields a value";
  return "";
}

static LogicalResult refuse(Operation *op, const Twine &otherwise) {
  std::string reason = explain(op);
  return op->emitOpError("cannot be compiled: ")
         << (reason.empty() ? otherwise.str() : reason);
}

/// Checks an op inside the computation of an element.
static LogicalResult checkDeviceOp(Operation *op) {
  if (isa<tensor::ExtractOp, FaultOp, linalg::IndexOp, linalg::YieldOp, YieldOp,
          scf::YieldOp, arith::SelectOp, arith::BitcastOp, arith::ConstantOp,
          UnrealizedConversionCastOp, scf::IfOp>(op) ||
      marks::kReduction.isOn(op) || marks::kSequential.isOn(op)) {
    if (llvm::all_of(op->getResultTypes(),
                     std::mem_fn(&Type::isIntOrIndexOrFloat)))
      return success();
  } else if (isDeviceArithmetic(op)) {
    return success();
  }
  return refuse(
      op,
      "an element's computation may hold arith and math on "
      "integers, f16, bf16, f32 and f64, conversions of fp8, tensor.extract, "
      "linalg.index, cf.assert and scf.if");
}

static LogicalResult checkOp(Operation *op) {
  for (Type type : llvm::concat<Type>(SmallVector<Type>(op->getResultTypes()),
                                      SmallVector<Type>(op->getOperandTypes())))
    if (isa<ShapedType>(type) && !isDeviceTensor(type))
      return op->emitOpError()
             << "cannot be compiled: " << type
             << " is not a dense tensor of rank 8 at most, of i1 or of "
             << "numbers of 8 to 64 bits";
  if (isa<tensor::ExtractOp>(op) || marks::kGuard.isOn(op))
    return emitError(
        op->getLoc(),
        "'tensor.extract' op cannot be compiled here: the host "
        "never reads a tensor, so no size, bound, branch or clause "
        "may depend on one's contents, as the size of nonzero's "
        "result or of x[mask] does");
  if (auto loop = dyn_cast<scf::ForOp>(op);
      (loop && !loop.getUnsignedCmp()) || isa<scf::IfOp>(op))
    return success(llvm::all_of(op->getRegions(), [](Region &region) {
      return llvm::all_of(region.getOps(), [](Operation &inner) {
        return succeeded(checkOp(&inner));
      });
    }));
  if (marks::kElements.isOn(op) || isa<ScanOp>(op))
    return failure(op->getRegion(0)
                       .walk([](Operation *inner) {
                         return WalkResult(checkDeviceOp(inner));
                       })
                       .wasInterrupted());
  if (isa<StepOp>(op))
    return op->emitOpError("is internal; write the gradient and the update");
  if (isa<OperatorInterface, func::ReturnOp, scf::YieldOp, RequireOp, ViewOp,
          CollectiveOp, InsertOp, KeepOp, tensor::EmptyOp, tensor::CastOp>(
          op) ||
      marks::kProduct.isOn(op) || isHostArithmetic(op))
    return success();
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    std::optional<int64_t> index = dim.getConstantIndex();
    if (!index || *index < 0 || *index >= dim.getSource().getType().getRank())
      return op->emitOpError("requires a constant dimension within the rank");
    return success();
  }
  if (auto constant = dyn_cast<arith::ConstantOp>(op);
      constant &&
      isa<DenseElementsAttr, DenseResourceElementsAttr>(constant.getValue()))
    return success();
  if (isa<func::CallOp>(op))
    return refuse(op, "its callee must have a body of one block, and must not "
                      "be recursive");
  if (isa<linalg::LinalgOp>(op))
    return refuse(op,
                  "its results must be tensors, whose indexing maps name the "
                  "same loops once each, and hold nothing else but 0");
  if (isa<tensor::ReshapeOp>(op))
    return refuse(op, "its shape must be a constant or a tensor.from_elements, "
                      "since the host never reads a tensor");
  if (op->getNumResults() > 0 && !isa<ShapedType>(op->getResult(0).getType()) &&
      isa_and_present<arith::ArithDialect, math::MathDialect>(op->getDialect()))
    return refuse(op, "sizes and bounds may use only arith on integer, f32 and "
                      "f64 scalars");
  return refuse(op,
                "a function may hold Pluck's ops, linalg's structured ops and "
                "softmax, tensor's reshapes, slices, pads and concatenations, "
                "constants, arith, math, calls, cf.assert, scf.for and scf.if");
}

static LogicalResult checkFunction(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitOpError("requires a body of one block");
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes()))
    if (isa<ComplexType>(getElementTypeOrSelf(type)))
      return function.emitOpError("requires real numbers, but found ") << type;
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
  std::optional<ShardedInterface> sharded = marks::kSharded.get(function);
  for (auto [number, type] : llvm::enumerate(
           (sharded ? sharded->wholeType : function.getFunctionType())
               .getResults()))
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
    bool hasEntry = false, isRefused = false;
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (!function.isPublic())
        continue;
      hasEntry = true;
      if (failed(checkFunction(function)))
        isRefused = true;
    }
    // A global's use has the line of the model, so that is reported first.
    for (Operation &op : getOperation().getOps())
      if (!isRefused && !isa<func::FuncOp>(op))
        isRefused = failed(refuse(&op, "a program holds only functions"));
    if (isRefused)
      return signalPassFailure();
    if (!hasEntry) {
      getOperation().emitError("requires a public function, but found none");
      signalPassFailure();
    }
  }
};
} // namespace
