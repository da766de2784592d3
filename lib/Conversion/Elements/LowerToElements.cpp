//===- LowerToElements.cpp - One form for other ops -----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/Elements/ElementBuilder.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/RegionUtils.h"
#include "pluck/Conversion/Passes.h"

namespace mlir::pluck {
#define GEN_PASS_DEF_LOWERTOELEMENTSPASS
#include "pluck/Conversion/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;

/// The op of the host's code that holds `op`, which may be `op` itself.
static Operation *findHostOp(Operation *op) {
  Operation *found = op;
  for (Operation *parent = op->getParentOp(); !isa<func::FuncOp>(parent);
       parent = parent->getParentOp())
    if (!isa<scf::ForOp>(parent))
      found = parent;
  return found;
}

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

/// Front ends keep weights in resources. One without its data stays, and is
/// refused later.
static void inlineResource(arith::ConstantOp op) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue());
  if (!resource || !isCopyable(resource.getElementType()) ||
      !resource.getRawHandle().getBlob())
    return;
  ArrayRef<char> data = resource.getData();
  ShapedType type = resource.getType();
  if (static_cast<int64_t>(data.size()) * 8 ==
      type.getNumElements() * type.getElementTypeBitWidth())
    op.setValueAttr(DenseElementsAttr::getFromRawBuffer(type, data));
}

/// A loop that fills a tensor slice by slice also copies the rest, which must
/// then be defined.
static void clearCarriedTensors(scf::ForOp loop) {
  for (OpOperand &initial : loop.getInitArgsMutable()) {
    auto empty = initial.get().getDefiningOp<tensor::EmptyOp>();
    if (!empty || !isPlainTensor(empty.getType()) ||
        !isStorable(empty.getType().getElementType()))
      continue;
    ElementBuilder b(loop);
    initial.set(b.generate({b, empty}, [&](ArrayRef<Int>, Value old) {
                   return b.zero(old.getType());
                 }).get());
  }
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
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return inlineResource(constant);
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
  if (!extract || !isPlainTensor(extract.getTensor().getType()) ||
      !isStorable(extract.getType()) || outer->hasAttr(kElementsAttr) ||
      !isOutside(extract.getTensor()))
    return;
  replace(op, [&](ElementBuilder &b) -> SmallVector<Value> {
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

/// Whether only a kernel can compute `scalar`.
static bool needsDevice(Value scalar, DenseMap<Value, bool> &known) {
  Operation *op = scalar.getDefiningOp();
  if (!op || isa<TensorType>(scalar.getType()) ||
      isa<tensor::DimOp, scf::ForOp>(op))
    return false;
  if (auto found = known.find(scalar); found != known.end())
    return found->second;
  bool result = !isHostArithmetic(op) ||
                llvm::any_of(op->getOperands(),
                             [&](Value x) { return needsDevice(x, known); });
  return known[scalar] = result;
}

/// Moves into the body what the host cannot compute, such as a number read from
/// a tensor.
static void sinkDeviceScalars(linalg::GenericOp op,
                              DenseMap<Value, bool> &known) {
  for (bool changed = true; changed;) {
    changed = false;
    SetVector<Value> captured;
    getUsedValuesDefinedAbove(op.getRegion(), captured);
    for (Value value : captured) {
      if (!needsDevice(value, known) ||
          !isMemoryEffectFree(value.getDefiningOp()) ||
          isa<func::CallOp>(value.getDefiningOp()))
        continue;
      Operation *copy =
          OpBuilder::atBlockBegin(op.getBody()).clone(*value.getDefiningOp());
      replaceAllUsesInRegionWith(
          value, copy->getResult(cast<OpResult>(value).getResultNumber()),
          op.getRegion());
      changed = true;
    }
  }
}

static bool hasOnlyDeviceTensors(Operation *op) {
  auto isFine = [](Type type) {
    return !isa<ShapedType>(type) ||
           (isPlainTensor(type) && isStorable(getElementTypeOrSelf(type)));
  };
  TypeRange operands = isa<tensor::ReshapeOp>(op)
                           ? op->getOperands().take_front().getTypes()
                           : op->getOperandTypes();
  return op->getNumResults() > 0 &&
         llvm::all_of(op->getResultTypes(), llvm::IsaPred<TensorType>) &&
         llvm::all_of(op->getResultTypes(), isFine) &&
         llvm::all_of(operands, isFine);
}

static void lowerFunction(func::FuncOp function, bool keepProducts) {
  auto collect = [&](function_ref<bool(Operation *)> wanted) {
    SmallVector<Operation *> ops;
    function.getBody().walk([&](Operation *op) {
      if (wanted(op))
        ops.push_back(op);
    });
    return ops;
  };
  function.walk(clearCarriedTensors);
  llvm::for_each(collect(llvm::IsaPred<affine::AffineApplyOp, arith::ConstantOp,
                                       tensor::DimOp, tensor::ExtractOp>),
                 prepare);
  for (Operation *op : collect([](Operation *op) {
         return findHostOp(op) == op && hasOnlyDeviceTensors(op) &&
                !op->hasAttr(kElementsAttr) && !op->hasAttr(kProductAttr);
       }))
    replace(op, [&](ElementBuilder &b) {
      SmallVector<Value> results = lowerLinalgOp(b, op, keepProducts);
      return results.empty() ? lowerTensorOp(b, op) : results;
    });

  DenseMap<Value, bool> known;
  for (Operation *op :
       collect([](Operation *op) { return op->hasAttr(kElementsAttr); })) {
    sinkDeviceScalars(cast<linalg::GenericOp>(op), known);
    settleArithmetic(cast<linalg::GenericOp>(op));
    known.clear();
  }
  // What the host checks stays, even if it is unused.
  function->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    bool isChecked =
        isa<OperatorInterface, tensor::CastOp>(op) ||
        (isHostArithmetic(op) && !needsDevice(op->getResult(0), known));
    if (op != function && !isChecked && isOpTriviallyDead(op))
      op->erase();
  });
}

namespace {
struct LowerToElements : pluck::impl::LowerToElementsPassBase<LowerToElements> {
  using Base::Base;

  void runOnOperation() final {
    for (auto function : getOperation().getOps<func::FuncOp>())
      lowerFunction(function, keepProducts);
  }
};
} // namespace
