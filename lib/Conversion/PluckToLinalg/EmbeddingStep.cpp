//===- EmbeddingStep.cpp - Updates of a table, on tensors -----------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The ids are sorted by row, and cut into *chunks* that threads take. A chunk
// owns the table's rows from its first id's up to the next chunk's. It sums
// each of those rows' gradients on the stack, and applies the optimizer at
// once.
//
//===----------------------------------------------------------------------===//

#include "Conversion/PluckToLinalg/GradientTerms.h"
#include "Conversion/PluckToLinalg/Lowerings.h"
#include "Conversion/PluckToLinalg/RowSums.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::pluck {

static constexpr int64_t kChunkIds = 512, kColumnsAtOnce = 256,
                         kPrefetchDistance = 12;

namespace {
/// One chunk's work, on its slices of the table and the state.
class Chunk {
public:
  Chunk(const Ids &ids, const SortedIds &sorted, const GradientTerms &terms,
        kernels::Registers<Tensor> &slices)
      : b(ids.b), op(ids.op), sorted(sorted), terms(terms), slices(slices),
        width(b.dim(op.table, 1)),
        type(getSumType(getElementTypeOrSelf(op.table))) {}

  void run(const EntryRange &rows);

private:
  using UseSum = function_ref<void(const Int &, const Float &)>;
  void forEachSum(const EntryRange &run, UseSum use);
  Float growState(ArrayRef<Int> at, const Float &squares);
  void updateRow(const Int &row, const EntryRange &run);

  TensorBuilder &b;
  const BagOperands &op;
  const SortedIds &sorted;
  const GradientTerms &terms;
  kernels::Registers<Tensor> &slices;
  Int width;
  Type type;
};
} // namespace

/// Calls `use` with each column and its sum. The last term is added on the way,
/// so an id that occurs once takes a single loop.
void Chunk::forEachSum(const EntryRange &run, UseSum use) {
  Int last = run.end - 1;
  auto finish = [&](const Int &column, const Float &earlier, const Int &count) {
    Float sum = earlier + terms.get(last, column);
    if (op.scaleGradByFreq)
      sum = sum / count.to<Float>(type);
    // A sparse gradient's row would have been rounded.
    use(column, op.update.isStep
                    ? sum.to(getElementTypeOrSelf(op.table)).to(type)
                    : sum);
  };
  auto sumMany = [&](const Int &first) {
    Int columns = min(width - first, kColumnsAtOnce);
    Var<Tensor> sums = b.scratch(type, b.i64(kColumnsAtOnce));
    b.loop<Int>(0, columns, 1, [&](const Int &j) {
      b.write(sums, j, (0 + terms.get(run.begin, first + j)).get());
    });
    b.loop<Int>(run.begin + 1, last, 1, [&](const Int &i) {
      b.loop<Int>(0, columns, 1, [&](const Int &j) {
        b.accumulate(sums, j, terms.get(i, first + j));
      });
    });
    b.loop<Int>(0, columns, 1, [&](const Int &j) {
      finish(first + j, b.readFloat(sums.get(), j), run.end - run.begin);
    });
  };
  b.when(
      run.begin == last,
      [&] {
        b.loop<Int>(0, width, 1, [&](const Int &j) {
          finish(j, b.real(type, 0), b.i64(1));
        });
      },
      [&] { b.loop<Int>(0, width, kColumnsAtOnce, sumMany); });
}

/// Gives the divisor of the gradient.
Float Chunk::growState(ArrayRef<Int> at, const Float &squares) {
  Float state =
      (b.readFloat(slices[1].get(), at).to(type) + squares).to(b.getF32Type());
  b.write(slices[1], at, state.get());
  return b.apply<math::SqrtOp>(state.to(type)) +
         b.getNumber(op.update.eps, type);
}

void Chunk::updateRow(const Int &row, const EntryRange &run) {
  std::optional<Float> rowDivisor;
  if (op.update.state &&
      cast<ShapedType>(op.update.state.getType()).getRank() == 1) {
    Var<Float> squares = b.real(type, 0);
    forEachSum(run, [&](const Int &, const Float &sum) {
      squares = addProduct(squares, sum, sum);
    });
    rowDivisor = growState(row, squares / max(width, 1).to<Float>(type));
  }
  forEachSum(run, [&](const Int &column, const Float &sum) {
    Float change = sum;
    if (op.update.state)
      change = (0 - sum) /
               (rowDivisor ? *rowDivisor : growState({row, column}, sum * sum));
    Float old = b.readFloat(slices[0].get(), {row, column});
    b.write(slices[0], {row, column},
            fma(b.getNumber(op.update.scale, type), change, old)
                .to(getElementTypeOrSelf(op.table))
                .get());
  });
}

void Chunk::run(const EntryRange &rows) {
  Int begin = sorted.countBelow(rows.begin), end = sorted.countBelow(rows.end);
  sorted.forEachRun({begin, end}, [&](const Int &row, const EntryRange &run) {
    if (b.prefetches) {
      Int later = min(run.end + kPrefetchDistance, end - 1);
      terms.prefetch(later);
      SmallVector<Int> at = {sorted.getRow(later) - rows.begin, b.i64(0)};
      for (const Tensor &slice : slices)
        if (cast<ShapedType>(slice.type()).getRank() == 2)
          prefetchRow(b, slice.get(), at, width);
        else
          prefetchRow(b, slice.get(), at.front(), b.i64(1));
    }
    updateRow(row - rows.begin, run);
  });
}

static SmallVector<Tensor> lowerStep(TensorBuilder &b, const BagOperands &op) {
  Ids ids(b, op);
  SmallVector<Value> updated = {op.table};
  if (op.update.state)
    updated.push_back(op.update.state);
  auto wrap = [&](Value tensor) { return Tensor(b, tensor); };
  // A slice of an empty tensor would not verify.
  if (ids.count.known() == 0 || b.countElements(op.table).known() == 0)
    return llvm::map_to_vector(updated, wrap);
  SortedIds sorted(ids);
  GradientTerms terms(ids, sorted);

  auto forall = scf::ForallOp::create(
      b, b.toSize(ceilDiv(ids.count, kChunkIds)), updated, std::nullopt);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(forall.getBody());
  Int first = b.size(forall.getInductionVar(0)) * kChunkIds;
  Int lowest = sorted.getRow(first);
  Int next = sorted.getRow(min(first + kChunkIds, ids.count - 1));
  EntryRange rows = {
      lowest, select(first + kChunkIds < ids.count, next, ids.targetRows)};
  SmallVector<OpFoldResult> offsets = {b.toSize(rows.begin), b.getIndexAttr(0)};
  SmallVector<OpFoldResult> steps(2, b.getIndexAttr(1));
  SmallVector<tensor::ExtractSliceOp> cuts;
  kernels::Registers<Tensor> slices;
  for (auto [shared, whole] : llvm::zip(forall.getRegionIterArgs(), updated)) {
    SmallVector<OpFoldResult> sizes =
        tensor::getMixedSizes(b, b.getLoc(), whole);
    sizes.front() = b.toSize(rows.end - rows.begin);
    cuts.push_back(tensor::ExtractSliceOp::create(
        b, shared, ArrayRef(offsets).take_front(sizes.size()), sizes,
        ArrayRef(steps).take_front(sizes.size())));
    slices.emplace_back(wrap(cuts.back()));
  }
  Chunk(ids, sorted, terms, slices).run(rows);
  b.setInsertionPointToStart(forall.getTerminator().getBody());
  for (auto [slice, cut] : llvm::zip(slices, cuts))
    tensor::ParallelInsertSliceOp::create(
        b, slice.get(), cut.getSource(), cut.getMixedOffsets(),
        cut.getMixedSizes(), cut.getMixedStrides());
  return llvm::map_to_vector(forall.getResults(), wrap);
}

static Tensor lowerSet(TensorBuilder &b, const BagOperands &op) {
  Ids ids(b, op);
  Value values =
      b.flatten(op.grad, cast<ShapedType>(op.ids.getType()).getRank());
  SortedIds sorted(ids);
  Var<Tensor> table = Tensor(b, op.table);
  Int width = b.dim(op.table, 1);
  sorted.forEachRun([&](const Int &row, const EntryRange &run) {
    Int last = sorted.getPosition(run.end - 1);
    b.loop<Int>(0, width, 1, [&](const Int &column) {
      b.write(table, {row, column}, b.read(values, {last, column}));
    });
  });
  return table;
}

template <>
SmallVector<Tensor>
lowerTableOp<EmbeddingUpdateOp>(TensorBuilder &b, const BagOperands &op,
                                EmbeddingUpdateOp::Adaptor clauses) {
  if (clauses.getMode() == UpdateMode::Set)
    return {lowerSet(b, op)};
  return lowerStep(b, op);
}

template <>
SmallVector<Tensor>
lowerTableOp<EmbeddingAdagradOp>(TensorBuilder &b, const BagOperands &op,
                                 EmbeddingAdagradOp::Adaptor) {
  return lowerStep(b, op);
}

template <>
SmallVector<Tensor>
lowerTableOp<StepOp>(TensorBuilder &b, const BagOperands &op, StepOp::Adaptor) {
  return lowerStep(b, op);
}

} // namespace mlir::pluck
