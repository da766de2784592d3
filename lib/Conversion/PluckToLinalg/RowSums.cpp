//===- RowSums.cpp - Sums of gathered rows --------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/PluckToLinalg/RowSums.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::pluck {

void forEachGroup(TensorBuilder &b, const EntryRange &range,
                  function_ref<Pred(const Int &)> counts,
                  function_ref<void(ArrayRef<Int>)> body) {
  constexpr int kGroup = 4;
  Var<Int> next = range.begin;
  b.whileLoop([&] { return next < range.end; },
              [&] {
                SmallVector<Int> group;
                for (int i = 0; i < kGroup; ++i)
                  group.push_back(next + i);
                Pred firstCounts = counts(next);
                Var<Pred> isWhole = firstCounts & (group.back() < range.end);
                b.when(isWhole, [&] {
                  for (const Int &entry : llvm::drop_begin(group))
                    isWhole &= counts(entry);
                });
                b.when(
                    isWhole, [&] { body(group); },
                    [&] { b.when(firstCounts, [&] { body(group.front()); }); });
                next += select(isWhole, b.i64(kGroup), 1);
              });
}

void prefetchRow(TensorBuilder &b, Value tensor, ArrayRef<Int> first,
                 const Int &columns) {
  constexpr int64_t kLineBits = 512, kLines = 16;
  auto type = cast<RankedTensorType>(tensor.getType());
  Value buffer = bufferization::ToBufferOp::create(
      b, bufferization::getMemRefTypeWithFullyDynamicLayout(type), tensor,
      /*read_only=*/true);
  int64_t line = kLineBits / type.getElementTypeBitWidth();
  b.loop<Int>(0, min(columns, kLines * line), line, [&](const Int &column) {
    SmallVector<Int> at(first);
    at.back() += column;
    memref::PrefetchOp::create(b, buffer, b.toIndices(at), /*isWrite=*/false,
                               /*localityHint=*/3, /*isDataCache=*/true);
  });
}

Float multiplyForSum(const Float &x, const Float &y) {
  kernels::Builder &b = x.builder();
  return {b, arith::MulFOp::create(b, x.get(), y.get(),
                                   arith::FastMathFlags::contract)};
}

static Float addTerm(const Float &sum, const Float &term,
                     arith::FastMathFlags flags = arith::FastMathFlags::none) {
  kernels::Builder &b = sum.builder();
  return {b, arith::AddFOp::create(b, sum.get(), term.get(),
                                   flags | arith::FastMathFlags::contract)};
}

Float addProduct(const Float &sum, const Float &x, const Float &y) {
  return addTerm(sum, multiplyForSum(x, y), arith::FastMathFlags::reassoc);
}

/// Fills `columns` of a row from `first` on, and gives its number of terms.
/// LLVM keeps sums of a known length in registers. So with a `half`, an unknown
/// number is two stretches of that length, one from each end, which may
/// overlap.
static Int fillColumns(TensorBuilder &b, const RowSums &rows,
                       Var<Tensor> &output, const EntryRange &range,
                       const Int &first, const Int &columns, int64_t half,
                       int64_t room) {
  Type element = getElementTypeOrSelf(output.type());
  bool isMax = rows.mode == BagMode::Max;
  Float initial = b.real(getSumType(element), isMax ? -INFINITY : 0);
  bool isSplit = half && !columns.known();
  Int length = isSplit ? b.i64(half) : columns;
  SmallVector<Int> starts = {first};
  if (isSplit)
    starts.push_back(first + columns - half);
  kernels::Registers<Tensor> sums;
  for (size_t i = 0; i < starts.size(); ++i)
    sums.emplace_back(
        b.scratch(initial.type(), b.i64(length.known().value_or(room))));
  auto forEachSum =
      [&](function_ref<void(Var<Tensor> &, const Int &, const Int &)> body) {
        for (auto [stretch, start] : llvm::zip_equal(sums, starts))
          b.loop<Int>(0, length, 1,
                      [&, &stretch = stretch, &start = start](const Int &i) {
                        body(stretch, i, start + i);
                      });
      };

  forEachSum([&](Var<Tensor> &stretch, const Int &i, const Int &) {
    b.write(stretch, i, initial.get());
  });
  Var<Int> terms = max(range.end - range.begin, 0);
  b.loop<Int>(range.begin, range.end, 1, [&](const Int &entry) {
    for (const Int &start : rows.prepare ? starts : ArrayRef<Int>())
      rows.prepare(entry, range.end, start, length);
    b.when(
        rows.counts(entry),
        [&] {
          forEachSum([&](Var<Tensor> &stretch, const Int &i,
                         const Int &column) {
            Float sum = b.readFloat(stretch.get(), i);
            Float term = rows.getTerm(entry, column);
            b.write(stretch, i,
                    (isMax ? maximum(sum, term) : addTerm(sum, term)).get());
          });
        },
        [&] { terms -= 1; });
  });
  forEachSum([&](Var<Tensor> &stretch, const Int &i, const Int &column) {
    Float sum = b.readFloat(stretch.get(), i);
    if (rows.mode != BagMode::Sum)
      sum = select(terms == 0, 0,
                   isMax ? sum : sum / terms.to<Float>(sum.type()));
    b.write(output, column, sum.to(element).get());
  });
  return terms;
}

Tensor RowSums::build(TensorBuilder &b, const Tensor &result) const {
  Int width = b.dim(result.get(), 1);
  // Where rows are worth preparing, each range of widths gets its own loop.
  bool isTuned = prepare && b.prefetches;
  int64_t widest =
      (isTuned ? 4096 : 1024) /
      getSumType(getElementTypeOrSelf(result.type())).getIntOrFloatBitWidth();
  int64_t narrowest = isTuned ? 4 : widest;

  auto fillRow = [&](ArrayRef<Int> row, kernels::Registers<Tensor> &outputs) {
    EntryRange range = getRange(row[0]);
    Var<Int> terms = b.i64(0);
    std::function<void(const Int &, const Int &, int64_t)> choose =
        [&](const Int &first, const Int &columns, int64_t half) {
          auto fill = [&] {
            terms = fillColumns(b, *this, outputs[0], range, first, columns,
                                half < narrowest ? 0 : half, narrowest);
          };
          if (half < narrowest)
            return fill();
          b.when(columns > half, fill,
                 [&] { choose(first, columns, half / 2); });
        };
    if (width.known().value_or(INT64_MAX) <= 2 * widest)
      choose(b.i64(0), width, widest);
    else
      b.loop<Int>(0, width, 2 * widest, [&](const Int &first) {
        choose(first, min(width - first, 2 * widest), widest);
      });
    if (afterSkips)
      b.when(terms < range.end - range.begin, [&] { afterSkips(range); });
  };
  return b.forEachRow(result, 1, fillRow).front();
}

} // namespace mlir::pluck
