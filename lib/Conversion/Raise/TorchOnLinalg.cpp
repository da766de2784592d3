//===- TorchOnLinalg.cpp - Raises torch-mlir's linalg ---------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/Raise/Raise.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::pluck;

static Value skipIndexCast(Value value) {
  auto castOp = value.getDefiningOp<arith::IndexCastOp>();
  bool keepsValue =
      castOp && (castOp.getType().isIndex() || castOp.getType().isInteger(64));
  return keepsValue ? skipIndexCast(castOp.getIn()) : value;
}

static bool isIndex(Value value, int64_t dimension) {
  auto index = value.getDefiningOp<linalg::IndexOp>();
  return index && static_cast<int64_t>(index.getDim()) == dimension;
}

/// Whether `size` is dimension `i` of one of `tensors`, which all have one
/// shape.
static bool isDimension(OpFoldResult size, ValueRange tensors, int64_t i) {
  if (std::optional<int64_t> known = getConstantIntValue(size))
    return known == cast<ShapedType>(tensors.front().getType()).getDimSize(i);
  auto dim = skipIndexCast(cast<Value>(size)).getDefiningOp<tensor::DimOp>();
  return dim && dim.getConstantIndex() == i &&
         llvm::is_contained(tensors, dim.getSource());
}

/// Whether `op` is elementwise with one result, whose dimensions its loops are.
static bool fillsInOrder(linalg::GenericOp op) {
  return op && op->getNumResults() == 1 &&
         op.getNumParallelLoops() == op.getNumLoops() &&
         op.getIndexingMapsArray().back().isIdentity();
}

/// `table[id, column]`, after assertions that the id names a row. They become
/// the lookup's fault.
static LogicalResult raiseEmbedding(Operation *op, PatternRewriter &rewriter) {
  auto generic = cast<linalg::GenericOp>(op);
  if (!fillsInOrder(generic) || generic.getNumDpsInputs() != 1 ||
      generic.getNumLoops() == 0)
    return failure();
  Block &body = *generic.getBody();
  Value ids = generic.getInputs().front();
  int64_t rank = generic.getNumLoops() - 1;
  auto extract = body.back().getOperand(0).getDefiningOp<tensor::ExtractOp>();
  RankedTensorType idsType = asPlainTensor(ids.getType());
  if (!extract || !idsType ||
      generic.getIndexingMapsArray().front() !=
          rewriter.getMultiDimIdentityMap(rank + 1).dropResult(rank))
    return failure();
  Value table = extract.getTensor();
  Value init = generic.getOutputs().front();
  if (!isLookup(table.getType(), idsType, idsType.getShape(), init.getType()) ||
      table.getParentBlock() == &body ||
      skipIndexCast(extract.getIndices()[0]) != body.getArgument(0) ||
      !isIndex(extract.getIndices()[1], rank))
    return failure();
  auto empty = init.getDefiningOp<tensor::EmptyOp>();
  if (!empty || !isDimension(empty.getMixedSizes().back(), table, 1))
    return failure();

  bool checksLow = false, checksHigh = false;
  for (Operation &inner : body) {
    if (isMemoryEffectFree(&inner))
      continue;
    auto assertion = dyn_cast<cf::AssertOp>(inner);
    auto compare =
        assertion ? assertion.getArg().getDefiningOp<arith::CmpIOp>() : nullptr;
    if (!compare || skipIndexCast(compare.getLhs()) != body.getArgument(0))
      return failure();
    if (compare.getPredicate() == arith::CmpIPredicate::sge &&
        matchPattern(compare.getRhs(), m_Zero()))
      checksLow = true;
    else if (compare.getPredicate() == arith::CmpIPredicate::slt &&
             isDimension(compare.getRhs(), table, 0))
      checksHigh = true;
    else
      return failure();
  }
  if (!checksLow || !checksHigh)
    return failure();
  raiseTo(rewriter, op, [&](TensorBuilder &b) -> SmallVector<Value> {
    return {
        castTo(b, EmbeddingLookupOp::create(b, table, prepareIds(b, ids, rank)),
               init.getType())};
  });
  return success();
}

static bool isIota(Value tensor, int64_t axis) {
  auto generic = tensor.getDefiningOp<linalg::GenericOp>();
  if (!fillsInOrder(generic))
    return false;
  auto castOp = generic.getBody()
                    ->back()
                    .getOperand(0)
                    .getDefiningOp<arith::IndexCastOp>();
  return castOp && isIndex(castOp.getIn(), axis);
}

/// Whether two sizes come from the same arithmetic on the sizes of `tensors`,
/// which have one shape.
static bool isSameSize(Value lhs, Value rhs, ValueRange tensors) {
  if (lhs == rhs ||
      (llvm::is_contained(tensors, lhs) && llvm::is_contained(tensors, rhs)))
    return true;
  Operation *left = lhs.getDefiningOp(), *right = rhs.getDefiningOp();
  return left && right && left->getNumResults() == 1 &&
         left->getNumRegions() == 0 && isMemoryEffectFree(left) &&
         left->getName() == right->getName() &&
         lhs.getType() == rhs.getType() &&
         left->getAttrDictionary() == right->getAttrDictionary() &&
         llvm::equal(
             left->getOperands(), right->getOperands(),
             [&](Value x, Value y) { return isSameSize(x, y, tensors); });
}

/// Whether `offset` is 0, or 0 clamped to a size.
static bool isStart(OpFoldResult offset) {
  if (isZeroInteger(offset) || isa<Attribute>(offset))
    return isZeroInteger(offset);
  auto least =
      skipIndexCast(cast<Value>(offset)).getDefiningOp<arith::MinSIOp>();
  return least && isZeroInteger(least.getRhs()) &&
         skipIndexCast(least.getLhs()).getDefiningOp<tensor::DimOp>();
}

/// A stable sort of scores and their positions, of which only the first k are
/// used.
static LogicalResult raiseSort(Operation *op, PatternRewriter &rewriter) {
  // The sort swaps where its comparator is false, so only one that admits ties
  // is stable.
  std::optional<bool> smallest = prefersSmaller(op, /*isStrict=*/false);
  int64_t axis = getInteger(op->getAttr("dimension")).value_or(-1);
  if (!isOp(op, "tm_tensor.sort", 2, 2) || !smallest ||
      !llvm::equal(op->getOperandTypes(), op->getResultTypes()))
    return failure();
  Value scores = op->getOperand(0);
  if (!isTopK(scores.getType(), axis, ShapedType::kDynamic, scores.getType(),
              op->getOperand(1).getType()) ||
      !hasRankedElements(scores.getType()) || !isIota(op->getOperand(1), axis))
    return failure();

  SmallVector<Value> alike = {scores, op->getResult(0), op->getResult(1)};
  SmallVector<tensor::ExtractSliceOp> slices;
  SmallVector<tensor::DimOp> dims;
  for (Operation *user : op->getUsers()) {
    auto slice = dyn_cast<tensor::ExtractSliceOp>(user);
    if (auto dim = dyn_cast<tensor::DimOp>(user))
      dims.push_back(dim);
    else if (slice && slice->getBlock() == op->getBlock())
      slices.push_back(slice);
    else
      return failure();
  }
  if (slices.empty())
    return failure();
  llvm::sort(slices,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  OpFoldResult k = slices.front().getMixedSizes()[axis];
  for (tensor::ExtractSliceOp slice : slices) {
    if (!slice.hasUnitStride() ||
        !llvm::all_of(slice.getMixedOffsets(), isStart) ||
        slice.getType().getRank() != slice.getSourceType().getRank())
      return failure();
    for (auto [i, size] : llvm::enumerate(slice.getMixedSizes())) {
      bool isK =
          size == k || (isa<Value>(size) && isa<Value>(k) &&
                        isSameSize(cast<Value>(size), cast<Value>(k), alike));
      if (static_cast<int64_t>(i) == axis ? !isK : !isDimension(size, alike, i))
        return failure();
    }
  }

  SmallVector<Value> results =
      buildBefore(rewriter, slices.front(), false, [&](TensorBuilder &b) {
        b.setLoc(op->getLoc());
        auto topK =
            TopKOp::create(b, scores, k, getElementTypeOrSelf(op->getResult(1)),
                           TopKClauses{.smallest = *smallest, .dim = axis});
        return llvm::map_to_vector(slices, [&](tensor::ExtractSliceOp slice) {
          return castTo(
              b,
              topK->getResult(
                  cast<OpResult>(slice.getSource()).getResultNumber()),
              slice.getType());
        });
      });
  for (tensor::DimOp dim : dims)
    rewriter.modifyOpInPlace(dim,
                             [&] { dim.getSourceMutable().assign(scores); });
  for (auto [slice, result] : llvm::zip(slices, results))
    rewriter.replaceOp(slice, result);
  eraseWithProducers(rewriter, op);
  return success();
}

void pluck::populateTorchOnLinalgRaising(RewritePatternSet &patterns) {
  addRaising(patterns, linalg::GenericOp::getOperationName(), raiseEmbedding);
  addRaising(patterns, "tm_tensor.sort", raiseSort);
}
