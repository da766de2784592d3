//===- LowerToElements.cpp - One form for other ops -----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Elements/ElementBuilder.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/RegionUtils.h"
#include "pluck/Conversion/Passes.h"
#include "llvm/Support/CheckedArithmetic.h"

namespace mlir::pluck {
#define GEN_PASS_DEF_LOWERTOELEMENTSPASS
#include "pluck/Conversion/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;

static void replace(Operation *op,
                    function_ref<SmallVector<Value>(ElementBuilder &)> build) {
  {
    ElementBuilder builder(op);
    SmallVector<Value> results = build(builder);
    if (results.empty())
      return;
    op->replaceAllUsesWith(results);
  }
  op->erase();
}

/// Front ends keep weights in resources. A small one becomes dense, so that it
/// can be folded. The others stay the bytes that they are.
static LogicalResult prepareConstant(arith::ConstantOp op) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue());
  if (!resource || !isStorable(resource.getElementType()))
    return success();
  ShapedType type = resource.getType();
  StringRef name = resource.getRawHandle().getKey();
  if (!resource.getRawHandle().getBlob())
    return op.emitOpError()
           << "has no data for its resource '" << name
           << "'; print the program whole, with no limit on its resources";
  ArrayRef<char> data = resource.getData();
  std::optional<int64_t> bytes =
      llvm::divideCeil(type.getElementTypeBitWidth(), 8U);
  for (int64_t size : type.getShape())
    bytes = bytes ? llvm::checkedMul(*bytes, size) : bytes;
  if (bytes != static_cast<int64_t>(data.size()))
    return op.emitOpError()
           << "requires its resource '" << name << "' to hold a " << type
           << ", but found " << data.size() << " bytes";
  if (*bytes > kSmallConstantBytes)
    return success();
  op.setValueAttr(
      type.getElementType().isInteger(1)
          ? DenseElementsAttr::get(
                type, ArrayRef(SmallVector<bool>(data.begin(), data.end())))
          : DenseElementsAttr::getFromRawBuffer(type, data));
  return success();
}

/// Whatever the workspace held must not reach a result, so an empty tensor that
/// is read holds zeros.
static void clearWhereRead(tensor::EmptyOp empty) {
  if (!isDeviceTensor(empty.getType()))
    return;
  Type element = empty.getType().getElementType();
  for (Operation *user : llvm::make_early_inc_range(empty->getUsers()))
    if (isa<tensor::ExtractOp>(user))
      replace(user, [&](ElementBuilder &b) -> SmallVector<Value> {
        return {b.zero(element)};
      });
  auto reads = [](OpOperand &use) {
    Operation *user = use.getOwner();
    auto filler = dyn_cast<DestinationStyleOpInterface>(user);
    if (!filler || !filler.isDpsInit(&use))
      return !isa<tensor::DimOp>(user);
    return marks::kProduct.isOn(user) && !marks::kOverwrites.isOn(user);
  };
  if (findHostOp(empty) != empty || llvm::none_of(empty->getUses(), reads))
    return;
  ElementBuilder b(empty);
  SmallVector<Int> sizes = llvm::map_to_vector(
      empty.getMixedSizes(), [&](OpFoldResult size) { return b.size(size); });
  Value zeros = b.elements(empty.getType(), sizes,
                           [&](ArrayRef<Int>) { return b.zero(element); });
  empty.getResult().replaceUsesWithIf(zeros, reads);
}

/// Upstream's folder takes any index to lie inside the tensor.
static bool isKnownInside(tensor::ExtractOp extract) {
  return llvm::all_of_zip(
      extract.getIndices(), extract.getTensor().getType().getShape(),
      [](Value index, int64_t size) {
        int64_t known = getConstantIntValue(index).value_or(-1);
        return known >= 0 && known < size;
      });
}

/// Leaves only sizes that the host reads, plain arith, and extracts that are
/// guarded.
static void prepare(Operation *op) {
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
    return replace(op, [&](ElementBuilder &b) -> SmallVector<Value> {
      return affine::expandAffineMap(b, op->getLoc(), apply.getMap(),
                                     op->getOperands())
          .value_or(SmallVector<Value, 8>());
    });
  if (isa<affine::AffineMinOp, affine::AffineMaxOp>(op))
    return replace(op, [&](ElementBuilder &b) -> SmallVector<Value> {
      auto all = affine::expandAffineMap(
          b, op->getLoc(), op->getAttrOfType<AffineMapAttr>("map").getValue(),
          op->getOperands());
      if (!all)
        return {};
      Int best(b, all->front());
      for (Value next : *all)
        best = isa<affine::AffineMinOp>(op) ? min(best, Int(b, next))
                                            : max(best, Int(b, next));
      return {best.get()};
    });
  Operation *outer = findHostOp(op);
  auto isOutside = [&](Value value) {
    return !outer->isAncestor(value.getParentRegion()->getParentOp());
  };
  if (auto dim = dyn_cast<tensor::DimOp>(op); dim && outer != op &&
                                              dim.getConstantIndex() &&
                                              isOutside(dim.getSource())) {
    OpBuilder builder(outer);
    dim.replaceAllUsesWith(builder.createOrFold<tensor::DimOp>(
        op->getLoc(), dim.getSource(), *dim.getConstantIndex()));
    return op->erase();
  }
  auto extract = dyn_cast<tensor::ExtractOp>(op);
  if (!extract || !isDeviceTensor(extract.getTensor().getType()) ||
      marks::kElements.isOn(outer) || !isOutside(extract.getTensor()))
    return;
  replace(op, [&](ElementBuilder &b) -> SmallVector<Value> {
    // The host knows an element of a constant, or of a list of its scalars.
    if (SmallVector<Value> folded; isKnownInside(extract) &&
                                   succeeded(b.tryFold(op, folded)) &&
                                   !folded.empty())
      return folded;
    b.setInsertionPoint(outer);
    SmallVector<Int> sizes = b.dims(extract.getTensor());
    b.setInsertionPoint(op);
    return {
        b.readGuarded(extract.getTensor(),
                      llvm::map_to_vector(extract.getIndices(),
                                          [&](Value i) { return b.size(i); }),
                      sizes)};
  });
}

static bool hasOnlyDeviceTensors(Operation *op) {
  auto isFine = [](Type type) {
    return !isa<ShapedType>(type) || isDeviceTensor(type);
  };
  TypeRange operands = isa<tensor::ReshapeOp>(op)
                           ? op->getOperands().take_front().getTypes()
                           : op->getOperandTypes();
  return op->getNumResults() > 0 &&
         llvm::all_of(op->getResultTypes(), llvm::IsaPred<TensorType>) &&
         llvm::all_of(op->getResultTypes(), isFine) &&
         llvm::all_of(operands, isFine);
}

static LogicalResult lowerFunction(func::FuncOp function, bool keepProducts,
                                   bool insertParts) {
  auto collect = [&](function_ref<bool(Operation *)> wanted) {
    SmallVector<Operation *> ops;
    function.getBody().walk([&](Operation *op) {
      if (wanted(op))
        ops.push_back(op);
    });
    return ops;
  };
  for (Operation *op : collect(llvm::IsaPred<arith::ConstantOp>))
    if (failed(prepareConstant(cast<arith::ConstantOp>(op))))
      return failure();
  dropPermissions(function);
  simplifyLinalg(function, keepProducts);
  auto prepareAll = [&]<typename... OpTys>() {
    llvm::for_each(collect(llvm::IsaPred<OpTys...>), prepare);
  };
  prepareAll
      .operator()<affine::AffineApplyOp, affine::AffineMaxOp,
                  affine::AffineMinOp, tensor::DimOp, tensor::ExtractOp>();
  for (Operation *op : collect([](Operation *op) {
         return isa_and_present<math::MathDialect>(op->getDialect());
       })) {
    DeviceScalars scalars;
    expandForHost(op, scalars);
  }
  carryDeviceScalars(function);
  {
    DeviceScalars scalars;
    for (Operation *op : collect(llvm::IsaPred<cf::AssertOp>))
      lowerAssertion(cast<cf::AssertOp>(op), scalars);
  }
  prepareAll.operator()<tensor::DimOp>();

  // Lists of scalars come last, since a reshape takes its sizes from one.
  for (bool isList : {false, true})
    for (Operation *op : collect([&](Operation *op) {
           return isa<tensor::FromElementsOp>(op) == isList &&
                  findHostOp(op) == op && hasOnlyDeviceTensors(op) &&
                  !marks::kElements.isOn(op) && !marks::kProduct.isOn(op);
         }))
      replace(op, [&](ElementBuilder &b) {
        SmallVector<Value> results = lowerLinalgOp(b, op, keepProducts);
        return results.empty() ? lowerTensorOp(b, op, insertParts) : results;
      });

  for (Operation *op : collect(llvm::IsaPred<tensor::EmptyOp>))
    clearWhereRead(cast<tensor::EmptyOp>(op));

  DeviceScalars scalars;
  for (Operation *op : collect([](Operation *op) {
         return marks::kElements.isOn(op) || isa<ScanOp>(op);
       })) {
    scalars.sinkInto(op);
    settleArithmetic(op);
  }
  // What the host checks stays, even if it is unused.
  function->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    bool isChecked = isa<OperatorInterface, tensor::CastOp>(op) ||
                     (isHostArithmetic(op) && findHostOp(op) == op &&
                      !scalars.contains(op->getResult(0)));
    if (op != function && !isChecked && isOpTriviallyDead(op))
      op->erase();
  });
  for (Operation *op : collect([](Operation *op) {
         Operation *outer = findHostOp(op);
         return isHostArithmetic(op) && (outer == op || isa<scf::IfOp>(outer));
       }))
    settleOp(op, /*isOnHost=*/true);
  return success();
}

namespace {
struct LowerToElements : pluck::impl::LowerToElementsPassBase<LowerToElements> {
  using Base::Base;

  void runOnOperation() final {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(lowerFunction(function, keepProducts, insertParts)))
        return signalPassFailure();
  }
};
} // namespace
