//===- LowerLinalg.cpp - linalg's ops as element ops ----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/Elements/ElementBuilder.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::pluck {

namespace {
/// A structured op: its loops, and the indices at which it reads its operands.
class StructuredLowering {
public:
  StructuredLowering(ElementBuilder &b, linalg::LinalgOp op);

  /// Whether each result names each parallel loop once, and no other.
  static bool isSupported(linalg::LinalgOp op);
  Value lower(unsigned result);

private:
  Value readOperand(OpOperand &operand, ArrayRef<Int> loops, AffineMap ownMap);
  SmallVector<Value> runBody(ArrayRef<Int> loops, ValueRange accumulators,
                             AffineMap ownMap);
  Value reduceInAnyOrder(Operation *combiner, Value initial,
                         function_ref<SmallVector<Int>(const Int &)> loopsAt);

  ElementBuilder &b;
  linalg::LinalgOp op;
  SmallVector<SmallVector<Int>> operandSizes;
  SmallVector<Int> loopSizes;
  SmallVector<unsigned> reduced;
  SmallVector<Int> reducedSizes;
  Int terms;
};
} // namespace

bool StructuredLowering::isSupported(linalg::LinalgOp op) {
  SmallVector<unsigned> parallel;
  op.getParallelDims(parallel);
  return op.hasPureTensorSemantics() &&
         llvm::all_of(op.getDpsInitsMutable(), [&](OpOperand &init) {
           AffineMap map = op.getMatchingIndexingMap(&init);
           return map.isProjectedPermutation() &&
                  map.getNumResults() == parallel.size() &&
                  llvm::all_of(parallel, [&](unsigned loop) {
                    return map.isFunctionOfDim(loop);
                  });
         });
}

StructuredLowering::StructuredLowering(ElementBuilder &b, linalg::LinalgOp op)
    : b(b), op(op), loopSizes(op.getNumLoops()) {
  for (Value operand : op->getOperands())
    operandSizes.push_back(isa<TensorType>(operand.getType())
                               ? b.dims(operand)
                               : SmallVector<Int>());
  // Results come first, so that they keep their own sizes.
  for (OpOperand &operand : llvm::reverse(op->getOpOperands()))
    for (auto [i, index] :
         llvm::enumerate(op.getMatchingIndexingMap(&operand).getResults())) {
      auto loop = dyn_cast<AffineDimExpr>(index);
      Int size = operandSizes[operand.getOperandNumber()][i];
      if (loop && loopSizes[loop.getPosition()].isLiteral())
        loopSizes[loop.getPosition()] = size;
      else if (loop)
        b.requireEqual("dimension " + Twine(i) + " of operand " +
                           Twine(operand.getOperandNumber()),
                       size, loopSizes[loop.getPosition()]);
    }
  op.getReductionDims(reduced);
  for (unsigned loop : reduced)
    reducedSizes.push_back(loopSizes[loop]);
  terms = b.multiply(reducedSizes);
}

Value StructuredLowering::readOperand(OpOperand &operand, ArrayRef<Int> loops,
                                      AffineMap ownMap) {
  if (!isa<TensorType>(operand.get().getType()))
    return operand.get();
  AffineMap map = op.getMatchingIndexingMap(&operand);
  SmallVector<Int> indices;
  for (AffineExpr index : map.getResults()) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    indices.push_back(loop
                          ? loops[loop.getPosition()]
                          : b.size(affine::expandAffineExpr(
                                b, b.getLoc(), index, b.toIndices(loops), {})));
  }
  if (!llvm::all_of(map.getResults(), llvm::IsaPred<AffineDimExpr>))
    return b.readGuarded(operand.get(), indices,
                         operandSizes[operand.getOperandNumber()]);
  return map == ownMap ? b.readAligned(operand.get(), indices)
                       : b.read(operand.get(), indices);
}

SmallVector<Value> StructuredLowering::runBody(ArrayRef<Int> loops,
                                               ValueRange accumulators,
                                               AffineMap ownMap) {
  SmallVector<Value> arguments;
  for (OpOperand *input : op.getDpsInputOperands())
    arguments.push_back(readOperand(*input, loops, ownMap));
  // `linalg.map` has no argument for its result.
  llvm::append_range(arguments,
                     accumulators.take_front(op.getBlock()->getNumArguments() -
                                             arguments.size()));
  return b.inlineBlock(*op.getBlock(), arguments, loops);
}

Operation *findCombiner(linalg::LinalgOp op) {
  BlockArgument accumulator = op.getBlock()->getArguments().back();
  Operation *combiner =
      op.getBlock()->getTerminator()->getOperand(0).getDefiningOp();
  bool matches =
      op->getNumResults() == 1 && combiner && accumulator.hasOneUse() &&
      *accumulator.user_begin() == combiner && combiner->hasOneUse() &&
      combiner->hasTrait<OpTrait::IsCommutative>() &&
      arith::getNeutralElement(combiner);
  return matches ? combiner : nullptr;
}

/// f16 and bf16 are reduced in f32, and the products of a contraction are not
/// rounded.
Value StructuredLowering::reduceInAnyOrder(
    Operation *combiner, Value initial,
    function_ref<SmallVector<Int>(const Int &)> loopsAt) {
  Type type = initial.getType();
  bool widens = type.isF16() || type.isBF16();
  auto widen = [&](Value x) {
    return widens ? Float(b, x).to(b.getF32Type()).get() : x;
  };
  bool isContiguous =
      llvm::any_of(op.getIndexingMapsArray(), [&](AffineMap map) {
        return map.getNumResults() > 0 &&
               map.getResults().back().isFunctionOfDim(reduced.back());
      });
  Value total = b.reduce(
      combiner->getName(), widen(initial), terms, isContiguous,
      [&](const Int &i) {
        Operation *step =
            runBody(loopsAt(i), initial, AffineMap()).front().getDefiningOp();
        Value term = step->getOperand(
            combiner->getOperand(0) == op.getBlock()->getArguments().back()
                ? 1
                : 0);
        auto product = term.getDefiningOp<arith::MulFOp>();
        if (!widens || !product || !linalg::isaContractionOpInterface(op))
          return widen(term);
        Value factor = widen(product.getLhs());
        return (Float(b, factor) * Float(b, widen(product.getRhs()))).get();
      });
  return widens ? Float(b, total).to(type).get() : total;
}

Value StructuredLowering::lower(unsigned result) {
  OpOperand *init = op.getDpsInitOperand(result);
  AffineMap map = op.getMatchingIndexingMap(init);
  return b.elements(
      init->get().getType(), operandSizes[init->getOperandNumber()],
      [&](ArrayRef<Int> at) {
        auto loopsAt = [&](const Int &term) {
          SmallVector<Int> loops(loopSizes.size());
          for (auto [i, index] : llvm::enumerate(at))
            loops[map.getDimPosition(i)] = index;
          for (auto [loop, index] :
               llvm::zip(reduced, b.unflatten(term, reducedSizes)))
            loops[loop] = index;
          return loops;
        };
        SmallVector<Value> initial;
        for (OpOperand &operand : op.getDpsInitsMutable())
          initial.push_back(readOperand(operand, loopsAt(b.i64(0)), map));
        if (reduced.empty())
          return runBody(loopsAt(b.i64(0)), initial, map)[result];
        if (Operation *combiner = findCombiner(op))
          return reduceInAnyOrder(combiner, initial.front(), loopsAt);

        Value begin = b.i64(0).get();
        auto loop =
            scf::ForOp::create(b, begin, terms.get(), b.i64(1).get(), initial);
        loop->setAttr(kSequentialAttr, b.getUnitAttr());
        OpBuilder::InsertionGuard guard(b);
        b.setInsertionPointToStart(loop.getBody());
        scf::YieldOp::create(b, runBody(loopsAt(Int(b, loop.getInductionVar())),
                                        loop.getRegionIterArgs(), AffineMap()));
        return Value(loop.getResult(result));
      });
}

bool isProduct(linalg::LinalgOp op) {
  if (!linalg::isaContractionOpInterface(op))
    return false;
  FailureOr<linalg::ContractionDimensions> dims =
      linalg::inferContractionDims(op);
  Type factor = getElementTypeOrSelf(op->getOperand(0)),
       sum = getElementTypeOrSelf(op->getResult(0));
  auto count = [&]<typename OpTy>() {
    return llvm::range_size(op.getBlock()->getOps<OpTy>());
  };
  return succeeded(dims) && dims->m.size() == 1 && dims->n.size() == 1 &&
         dims->k.size() == 1 && dims->batch.size() + 3 == op.getNumLoops() &&
         getElementTypeOrSelf(op->getOperand(1)) == factor &&
         isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(factor) &&
         (sum == factor || sum == getSumType(factor)) &&
         count.operator()<arith::MulFOp>() == 1 &&
         count.operator()<arith::AddFOp>() == 1 &&
         op.getBlock()->getOperations().size() ==
             3 + count.operator()<arith::ExtFOp>();
}

/// The largest of each row, then the sum of its weights, then the result.
static Value lowerSoftmax(ElementBuilder &b, linalg::SoftmaxOp op) {
  Value input = op.getInput();
  auto axis = static_cast<int64_t>(op.getDimension());
  SmallVector<Int> sizes = b.dims(input), rows = sizes;
  for (auto [i, size] : llvm::enumerate(b.dims(op.getOutput())))
    b.requireEqual("dimension " + Twine(i) + " of its output", size, sizes[i]);
  rows.erase(rows.begin() + axis);
  auto inputType = cast<RankedTensorType>(input.getType());
  Type type = getSumType(inputType.getElementType());
  Type rowType = RankedTensorType(
      RankedTensorType::Builder(inputType).dropDim(axis).setElementType(type));
  bool isLast = axis + 1 == inputType.getRank();
  auto reduceRows =
      [&](StringRef combiner, double initial,
          function_ref<Float(ArrayRef<Int>, const Float &)> termOf) {
        return b.elements(rowType, rows, [&](ArrayRef<Int> row) {
          return b.reduce(OperationName(combiner, b.getContext()),
                          b.real(type, initial).get(), sizes[axis], isLast,
                          [&](const Int &i) {
                            SmallVector<Int> at(row);
                            at.insert(at.begin() + axis, i);
                            return termOf(row, b.readFloat(input, at)).get();
                          });
        });
      };
  Value peaks = reduceRows(arith::MaximumFOp::getOperationName(), -INFINITY,
                           [](ArrayRef<Int>, const Float &x) { return x; });
  auto weigh = [&](ArrayRef<Int> row, const Float &x) {
    return b.apply<math::ExpOp>(x - b.readFloat(peaks, row));
  };
  Value totals = reduceRows(arith::AddFOp::getOperationName(), 0, weigh);
  Value result =
      b.elements(op->getResult(0).getType(), sizes, [&](ArrayRef<Int> at) {
        SmallVector<Int> row(at);
        row.erase(row.begin() + axis);
        Float weight = weigh(row, Float(b, b.readAligned(input, at)).to(type));
        return (weight / b.readFloat(totals, row))
            .to(getElementTypeOrSelf(op.getOutput()))
            .get();
      });
  if (isLast && inputType.getElementType() == getElementTypeOrSelf(result))
    result.getDefiningOp()->setAttr(kSoftmaxAttr, b.getUnitAttr());
  return result;
}

SmallVector<Value> lowerLinalgOp(ElementBuilder &b, Operation *op,
                                 bool keepProducts) {
  if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op);
      softmax && op->getNumResults() == 1 &&
      isa<FloatType>(getElementTypeOrSelf(softmax.getInput())) &&
      isa<FloatType>(getElementTypeOrSelf(softmax.getOutput())))
    return {lowerSoftmax(b, softmax)};
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (!structured || !StructuredLowering::isSupported(structured))
    return {};
  StructuredLowering lowering(b, structured);
  if (keepProducts && isProduct(structured)) {
    Operation *product = b.clone(*op);
    product->setAttr(kProductAttr, b.getUnitAttr());
    return {product->getResult(0)};
  }
  SmallVector<Value> results =
      llvm::map_to_vector(llvm::seq(op->getNumResults()), [&](unsigned result) {
        return lowering.lower(result);
      });
  if (structured.getNumReductionLoops() == 0 &&
      structured.getBlock()->getOperations().size() == 1 &&
      llvm::all_of(structured.getIndexingMapsArray(),
                   std::mem_fn(&AffineMap::isPermutation)))
    results.front().getDefiningOp()->setAttr(kPermutesAttr, b.getUnitAttr());
  return results;
}

} // namespace mlir::pluck
