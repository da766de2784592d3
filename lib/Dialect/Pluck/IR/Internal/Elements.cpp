//===- Elements.cpp - The form of a program's other ops -------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/IR/Internal/Elements.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::pluck;

Value pluck::skipViews(Value memref) {
  while (isa_and_present<memref::CastOp, memref::ReinterpretCastOp>(
      memref.getDefiningOp()))
    memref = memref.getDefiningOp()->getOperand(0);
  return memref;
}

Value pluck::reshapeBuffer(OpBuilder &builder, Location loc, Value buffer,
                           MemRefType type, ArrayRef<OpFoldResult> sizes) {
  SmallVector<int64_t> known = type.getStridesAndOffset().first;
  SmallVector<OpFoldResult> strides(sizes.size());
  Value product = arith::ConstantIndexOp::create(builder, loc, 1);
  for (size_t i = sizes.size(); i-- > 0;) {
    strides[i] = ShapedType::isDynamic(known[i])
                     ? OpFoldResult(product)
                     : builder.getIndexAttr(known[i]);
    product = builder.createOrFold<arith::MulIOp>(
        loc, product, getValueOrCreateConstantIndexOp(builder, loc, sizes[i]));
  }
  return memref::ReinterpretCastOp::create(
      builder, loc, type, buffer, builder.getIndexAttr(0), sizes, strides);
}

bool pluck::hasReduction(linalg::GenericOp op) {
  return op.walk([](scf::ForOp) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

bool pluck::isAnyOrderReduction(scf::ForOp loop) {
  if (!marks::kReduction.isOn(loop) || loop.getNumResults() != 1)
    return false;
  Operation *combiner = loop.getYieldedValues().front().getDefiningOp();
  Value carried = loop.getRegionIterArg(0);
  return combiner && carried.hasOneUse() && *carried.user_begin() == combiner &&
         arith::getNeutralElement(combiner);
}

Value pluck::skipIndexCasts(Value value) {
  auto castOp = value.getDefiningOp<arith::IndexCastOp>();
  bool keepsValue =
      castOp && (castOp.getType().isIndex() || castOp.getType().isInteger(64));
  return keepsValue ? skipIndexCasts(castOp.getIn()) : value;
}

std::optional<SmallVector<int64_t>>
pluck::matchOwnIndices(linalg::GenericOp op, int64_t rank, ValueRange indices) {
  ArrayRef<int64_t> sizes = op.getShape(op.getDpsInitOperand(0));
  SmallVector<int64_t> dimensions;
  for (Value given : indices) {
    auto index = skipIndexCasts(given).getDefiningOp<linalg::IndexOp>();
    if (!index && !isZeroInteger(given))
      return std::nullopt;
    dimensions.push_back(index && sizes[index.getDim()] != 1
                             ? static_cast<int64_t>(index.getDim())
                             : -1);
  }
  auto named =
      llvm::make_filter_range(dimensions, [](int64_t i) { return i >= 0; });
  auto needed = llvm::make_filter_range(
      llvm::seq(rank), [&](int64_t i) { return sizes[i] != 1; });
  return llvm::equal(named, needed) ? std::optional(dimensions) : std::nullopt;
}

DenseSet<Operation *> pluck::findDependents(linalg::GenericOp op,
                                            int64_t dimension) {
  DenseSet<Operation *> dependents;
  for (Operation &outer : op.getBody()->without_terminator())
    outer.walk([&](Operation *inner) {
      auto index = dyn_cast<linalg::IndexOp>(inner);
      if ((index && static_cast<int64_t>(index.getDim()) == dimension) ||
          llvm::any_of(inner->getOperands(), [&](Value operand) {
            return dependents.contains(operand.getDefiningOp());
          }))
        for (; inner != op; inner = inner->getParentOp())
          dependents.insert(inner);
    });
  return dependents;
}

Operation *pluck::getPlainCombiner(Block &block) {
  Operation *op = &block.front();
  bool isPlain = block.getNumArguments() == 2 && llvm::hasNItems(block, 2) &&
                 op->hasTrait<OpTrait::IsCommutative>() &&
                 llvm::equal(block.back().getOperands(), op->getResults()) &&
                 llvm::all_of(block.getArguments(),
                              [&](Value x) {
                                return llvm::is_contained(op->getOperands(), x);
                              }) &&
                 arith::getNeutralElement(op);
  return isPlain ? op : nullptr;
}

TypedAttr pluck::getNeutral(Operation *combiner) {
  return isa<arith::AddFOp>(combiner)
             ? FloatAttr::get(combiner->getResult(0).getType(), -0.0)
             : *arith::getNeutralElement(combiner);
}

bool pluck::multipliesFloats(linalg::LinalgOp op) {
  Type factor = getElementTypeOrSelf(op->getOperand(0)),
       sum = getElementTypeOrSelf(op->getOperand(2));
  return getElementTypeOrSelf(op->getOperand(1)) == factor &&
         isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(factor) &&
         (sum == factor || sum == getSumType(factor));
}

std::optional<ProductLoops> ProductLoops::of(linalg::LinalgOp op) {
  FailureOr<linalg::ContractionDimensions> dims =
      linalg::inferContractionDims(op);
  if (failed(dims) || dims->m.empty() || dims->n.empty() || dims->k.size() != 1)
    return std::nullopt;
  ProductLoops loops = {dims->m.back(), dims->n.back(), dims->k.front(), {}};
  for (unsigned loop : llvm::seq(op.getNumLoops()))
    if (!llvm::is_contained({loops.m, loops.n, loops.k}, loop))
      loops.batch.push_back(loop);
  if (op.getNumReductionLoops() != 1)
    return std::nullopt;
  return loops;
}

Value pluck::inlineElement(OpBuilder &builder, linalg::GenericOp op,
                           ValueRange indices, bool keepsShape) {
  IRMapping mapping;
  for (Operation &original : op.getBody()->without_terminator()) {
    if (auto index = dyn_cast<linalg::IndexOp>(original)) {
      mapping.map(index.getResult(), indices[index.getDim()]);
      continue;
    }
    builder.clone(original, mapping)->walk([&](Operation *inner) {
      if (!keepsShape)
        marks::kSameShape.removeFrom(inner);
      if (auto index = dyn_cast<linalg::IndexOp>(inner)) {
        index.replaceAllUsesWith(indices[index.getDim()]);
        index.erase();
      }
    });
  }
  return mapping.lookupOrDefault(op.getBody()->getTerminator()->getOperand(0));
}

void pluck::widenHalves(Operation *op) {
  auto isHalf = [](Type type) { return type.isF16() || type.isBF16(); };
  if (isa<arith::ConstantOp, arith::SelectOp, arith::BitcastOp, arith::ExtFOp,
          arith::TruncFOp>(op))
    return;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  for (OpOperand &operand : op->getOpOperands())
    if (isHalf(operand.get().getType()))
      operand.set(arith::ExtFOp::create(b, b.getF32Type(), operand.get()));
  b.setInsertionPointAfter(op);
  for (Value result : op->getResults()) {
    if (Type type = result.getType(); isHalf(type)) {
      result.setType(b.getF32Type());
      auto rounded = arith::TruncFOp::create(b, type, result);
      result.replaceAllUsesExcept(rounded, rounded);
    }
  }
}

bool pluck::isHostScalar(Type type) {
  return type.isIndex() || type.isF32() || type.isF64() ||
         type.isSignlessInteger(1) ||
         (type.isSignlessInteger() && isCopyable(type));
}

bool pluck::isHostArithmetic(Operation *op) {
  using namespace arith;
  if (auto cut = dyn_cast<TruncFOp>(op); cut && cut.getRoundingmode())
    return false;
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

bool pluck::isDeviceArithmetic(Operation *op) {
  auto isNumber = [](Type type) {
    return type.isIndex() ||
           (type.isSignlessInteger() && type.getIntOrFloatBitWidth() > 0 &&
            type.getIntOrFloatBitWidth() <= 64) ||
           isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type);
  };
  return llvm::is_contained(ArrayRef<StringRef>{"arith", "math"},
                            op->getName().getDialectNamespace()) &&
         op->isRegistered() &&
         !isa<arith::ScalingExtFOp, arith::ScalingTruncFOp>(op) &&
         llvm::all_of(op->getOperandTypes(), isNumber) &&
         llvm::all_of(op->getResultTypes(), isNumber);
}
