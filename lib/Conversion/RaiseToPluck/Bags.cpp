//===- Bags.cpp - Sums of rows that are read by id ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/SizeAlgebra.h"
#include "Analysis/Structured.h"
#include "Conversion/RaiseToPluck/Raise.h"
#include "Dialect/Pluck/IR/Internal/Elements.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::pluck;
using arith::CmpIPredicate;

/// Whether `op` adds floats that a bag can sum, starting from zeros.
static bool sumsFromZero(linalg::LinalgOp op) {
  if (op->getNumResults() != 1 || !asPlainTensor(op->getResult(0).getType()))
    return false;
  std::optional<APInt> filling = getFilling(op.getDpsInits()[0]);
  return filling && filling->isZero() &&
         isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(
             getElementTypeOrSelf(op->getResult(0)));
}

static constexpr StringLiteral kNotFromZero =
    "its sum does not start from zeros of f16, bf16, f32 or f64";

namespace {
/// The conditions in the body that torch-mlir gives a bag. Its loops are over
/// the bags, all the ids, and the columns.
struct BagBody {
  /// The right side of `lhs <predicate> ...`, or nothing.
  std::optional<OpFoldResult> getBound(Value condition, CmpIPredicate predicate,
                                       const Polynomial &lhs) {
    auto compare = condition.getDefiningOp<arith::CmpIOp>();
    if (compare && compare.getPredicate() == predicate &&
        algebra.of(compare.getLhs()) == lhs)
      return compare.getRhs();
    using enum CmpIPredicate;
    if (compare && compare.getPredicate() == (predicate == slt ? sgt : eq) &&
        algebra.of(compare.getRhs()) == lhs)
      return compare.getLhs();
    return std::nullopt;
  }
  bool compares(Value condition, CmpIPredicate predicate, const Polynomial &lhs,
                const Polynomial &rhs) {
    std::optional<OpFoldResult> bound = getBound(condition, predicate, lhs);
    return bound && algebra.of(*bound) == rhs;
  }

  /// `start < position || start == position`.
  bool isFromStart(Value condition) {
    auto either = condition.getDefiningOp<arith::OrIOp>();
    Polynomial start = algebra.of(op.getBody()->getArgument(1));
    Polynomial position = algebra.ofIndex(op, 1);
    return either &&
           compares(either.getLhs(), CmpIPredicate::slt, start, position) &&
           compares(either.getRhs(), CmpIPredicate::eq, start, position);
  }

  /// The next bag's offset, or the number of ids after the last bag.
  bool isEnd(Value end) {
    Polynomial ids = algebra.ofLoopSize(op, 1),
               bags = algebra.ofLoopSize(op, 0);
    if (bags == SizeAlgebra::ofNumber(1))
      return algebra.of(end) == ids;
    Polynomial next =
        algebra.add(algebra.ofIndex(op, 0), SizeAlgebra::ofNumber(1));
    auto choice = end.getDefiningOp<arith::SelectOp>();
    if (!choice || algebra.of(choice.getTrueValue()) != ids ||
        !compares(choice.getCondition(), CmpIPredicate::eq, next, bags))
      return false;
    auto read = choice.getFalseValue().getDefiningOp<tensor::ExtractOp>();
    if (!read || read.getTensor() != op.getInputs()[1])
      return false;
    Value index = read.getIndices().front();
    if (auto safe = index.getDefiningOp<arith::SelectOp>();
        safe && safe.getCondition() == choice.getCondition())
      index = safe.getFalseValue();
    return algebra.of(index) == next;
  }

  bool isInBag(Value condition) {
    auto both = condition.getDefiningOp<arith::AndIOp>();
    if (!both || !isFromStart(both.getLhs()))
      return false;
    std::optional<OpFoldResult> end =
        getBound(both.getRhs(), CmpIPredicate::slt, algebra.ofIndex(op, 1));
    return end && isEnd(cast<Value>(*end));
  }

  linalg::GenericOp op;
  SizeAlgebra algebra;
};
} // namespace

/// In torch-mlir's `nn.EmbeddingBag`, every bag looks at every id, and adds the
/// rows of its own.
static LogicalResult raiseEmbeddingBag(Operation *root,
                                       PatternRewriter &rewriter) {
  auto op = cast<linalg::GenericOp>(root);
  AffineExpr bag, position, column;
  bindDims(op.getContext(), bag, position, column);
  if (op.getNumReductionLoops() != 1 ||
      op.getIndexingMapsArray() !=
          AffineMap::inferFromExprList(
              ArrayRef<ArrayRef<AffineExpr>>{{position}, {bag}, {bag, column}},
              op.getContext()))
    return failure();
  if (!sumsFromZero(op))
    return rewriter.notifyMatchFailure(op, kNotFromZero);
  if (!isMemoryEffectFree(op))
    return rewriter.notifyMatchFailure(op, "its body has a side effect");
  Block &body = *op.getBody();
  Value total = body.getArgument(2);
  auto choice = body.back().getOperand(0).getDefiningOp<arith::SelectOp>();
  auto sum =
      choice ? choice.getTrueValue().getDefiningOp<arith::AddFOp>() : nullptr;
  if (!sum || choice.getFalseValue() != total ||
      !llvm::is_contained(sum->getOperands(), total))
    return rewriter.notifyMatchFailure(
        op, "it does not add to a bag's sum under a condition");
  auto read =
      sum->getOperand(sum.getLhs() == total).getDefiningOp<tensor::ExtractOp>();
  BagBody conditions = {op, {}};
  SizeAlgebra &algebra = conditions.algebra;
  Value ids = op.getInputs()[0], starts = op.getInputs()[1];
  if (!read || read.getTensor().getParentBlock() == &body ||
      !asPlainTensor(read.getTensor().getType()) ||
      read.getIndices().size() != 2 ||
      skipIndexCasts(read.getIndices()[0]) != body.getArgument(0) ||
      algebra.of(read.getIndices()[1]) != algebra.ofIndex(op, 2) ||
      algebra.ofDim(read.getTensor(), 1) != algebra.ofLoopSize(op, 2))
    return rewriter.notifyMatchFailure(op, "it does not add whole rows");
  if (!conditions.isInBag(choice.getCondition()))
    return rewriter.notifyMatchFailure(
        op, "a bag does not run from its offset up to the next one");

  raiseTo(rewriter, op, [&](TensorBuilder &b) -> SmallVector<Value> {
    starts = prepareIds(b, starts, 1);
    Value end = tensor::FromElementsOp::create(
        b, b.dim(ids, 0).to(getElementTypeOrSelf(starts)).get());
    Value offsets = tensor::ConcatOp::create(b, 0, ValueRange{starts, end});
    return {castTo(b,
                   EmbeddingBagOp::create(b, read.getTensor(),
                                          prepareIds(b, ids, 1), offsets,
                                          BagMode::Sum),
                   op.getType(0))};
  });
  return success();
}

/// Lets what asks for the sizes of a lookup's result ask its operands.
static void bypassSizes(PatternRewriter &rewriter, EmbeddingLookupOp lookup,
                        ArrayRef<tensor::DimOp> dims) {
  for (tensor::DimOp dim : dims) {
    int64_t i = *dim.getConstantIndex();
    bool isWidth = i == lookup.getIds().getType().getRank();
    rewriter.setInsertionPoint(dim);
    rewriter.replaceOp(dim, rewriter.createOrFold<tensor::DimOp>(
                                dim.getLoc(),
                                isWidth ? lookup.getTable() : lookup.getIds(),
                                isWidth ? 1 : i));
  }
}

/// If `product` only multiplies each row of a lookup by a number of its own,
/// the lookup and those numbers.
static std::pair<EmbeddingLookupOp, Value>
findWeightedLookup(linalg::GenericOp product) {
  if (!product || product.getNumDpsInputs() != 2 ||
      product->getNumResults() != 1 || !product->hasOneUse() ||
      !product.getIndexingMapsArray().back().isIdentity() ||
      product.getBody()->getOperations().size() != 2)
    return {};
  Block &body = *product.getBody();
  auto times = body.back().getOperand(0).getDefiningOp<arith::MulFOp>();
  if (!times ||
      !llvm::is_contained(times->getOperands(), body.getArgument(0)) ||
      !llvm::is_contained(times->getOperands(), body.getArgument(1)))
    return {};
  SmallVector<AffineMap> maps = product.getIndexingMapsArray();
  AffineMap perRow = maps.back().dropResult(maps.back().getNumResults() - 1);
  AffineMap inColumn = perRow.insertResult(
      getAffineConstantExpr(0, product.getContext()), perRow.getNumResults());
  for (unsigned i : {0U, 1U}) {
    auto lookup = product->getOperand(i).getDefiningOp<EmbeddingLookupOp>();
    Value weights = product->getOperand(1 - i);
    if (lookup && maps[i].isIdentity() && asPlainTensor(weights.getType()) &&
        (maps[1 - i] == perRow ||
         (maps[1 - i] == inColumn &&
          cast<ShapedType>(weights.getType()).getShape().back() == 1)))
      return {lookup, weights};
  }
  return {};
}

/// A lookup that is only summed over some dimensions of its ids, with weights
/// or without. A mean is that sum and a division.
static LogicalResult raiseSummedLookup(Operation *root,
                                       PatternRewriter &rewriter) {
  auto op = cast<linalg::LinalgOp>(root);
  if (op.getNumDpsInputs() != 1 || op->getNumResults() != 1 ||
      op.getNumReductionLoops() == 0)
    return failure();
  auto lookup = op->getOperand(0).getDefiningOp<EmbeddingLookupOp>();
  auto product = op->getOperand(0).getDefiningOp<linalg::GenericOp>();
  Value weights;
  if (!lookup)
    std::tie(lookup, weights) = findWeightedLookup(product);
  SmallVector<unsigned> kept, summed;
  op.getParallelDims(kept);
  op.getReductionDims(summed);
  // A sum within each row, as in a layer norm, is nothing like a bag.
  if (!lookup || summed.back() + 1 == op.getNumLoops() ||
      op.getBlock()->getOps<arith::AddFOp>().empty())
    return failure();
  if (lookup.getOffset())
    return rewriter.notifyMatchFailure(op,
                                       "the lookup that it sums has an offset");
  if (!sumsFromZero(op))
    return rewriter.notifyMatchFailure(op, kNotFromZero);
  if (!isa_and_present<arith::AddFOp>(getPlainCombiner(*op.getBlock())))
    return rewriter.notifyMatchFailure(op, "it does more than add the rows");
  AffineMap result = op.getIndexingMapsArray().back();
  if (!op.getIndexingMapsArray().front().isIdentity() ||
      !result.isProjectedPermutation(/*allowZeroInResults=*/true) ||
      result.dropZeroResults() != AffineMap::getMultiDimMapWithTargets(
                                      op.getNumLoops(), kept, op.getContext()))
    return rewriter.notifyMatchFailure(op,
                                       "it rearranges the rows or their sums");
  SmallVector<tensor::DimOp> dims;
  for (Operation *user : lookup->getUsers()) {
    auto dim = dyn_cast<tensor::DimOp>(user);
    if (dim && dim.getConstantIndex() >= 0 &&
        dim.getConstantIndex() < op.getNumLoops())
      dims.push_back(dim);
    else if (user != op && user != product)
      return rewriter.notifyMatchFailure(
          op, "the rows that it sums have another use");
  }

  bypassSizes(rewriter, lookup, dims);
  raiseTo(rewriter, op, [&](TensorBuilder &b) -> SmallVector<Value> {
    b.setLoc(lookup.getLoc());
    Value ids = lookup.getIds();
    SmallVector<int64_t> order(ArrayRef(kept).drop_back());
    llvm::append_range(order, summed);
    SmallVector<Int> sizes = applyPermutation(b.dims(ids), order);
    auto putInOrder = [&](Value each) {
      Type element = getElementTypeOrSelf(each);
      if (each == weights)
        each =
            reshapeTo(b, each, cast<ShapedType>(ids.getType()).clone(element),
                      ArrayRef<Int>(b.dims(each)).take_front(sizes.size()));
      if (!llvm::is_sorted(order))
        each = linalg::TransposeOp::create(
                   b, each, b.scratch(element, sizes).get(), order)
                   ->getResult(0);
      return b.flatten(each, static_cast<int64_t>(sizes.size()));
    };
    EmbeddingClauses clauses;
    clauses.weights = weights ? putInOrder(weights) : nullptr;
    Int bags = b.i64(1), length = bags;
    for (auto [i, size] : llvm::enumerate(sizes))
      (i + 1 < kept.size() ? bags : length) *= size;
    Value offsets =
        b.tabulate(bags + 1, [&](const Int &i) { return i * length; });
    Value sums = EmbeddingBagOp::create(b, lookup.getTable(), putInOrder(ids),
                                        offsets, BagMode::Sum, clauses);
    Type type = op->getResult(0).getType();
    if (kept.size() == 2 && result.getNumResults() == 2)
      return {castTo(b, sums, type)};
    return {reshapeTo(b, sums, type, b.dims(op.getDpsInits()[0]))};
  });
  return success();
}

void pluck::populateBagRaising(RewritePatternSet &patterns) {
  addRaising(patterns, linalg::GenericOp::getOperationName(),
             raiseEmbeddingBag);
  for (StringRef name : {linalg::GenericOp::getOperationName(),
                         linalg::ReduceOp::getOperationName()})
    addRaising(patterns, name, raiseSummedLookup);
}
