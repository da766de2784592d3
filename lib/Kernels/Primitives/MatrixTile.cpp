//===- MatrixTile.cpp - Products on tensor cores --------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each step is one `ldmatrix` of a 16 x 16 piece of the shared matrix, and two
// `mma.m16n8k16`.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Primitives/MatrixTile.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace mlir::pluck::kernels {

UInt getTileRow(Kernel &k, int half) {
  return k.lane() / kTileRowLanes + 8 * half;
}

UInt getTileColumn(Kernel &k, int pair) {
  return k.lane() % kTileRowLanes * 2 + 8 * pair;
}

SumTile makeZeroTile(Kernel &k, int columns) {
  SmallVector<Float> row(columns / kTileRowLanes, k.real(k.getF32Type(), 0));
  return {row, row};
}

FactorTile roundTile(const SumTile &tile, Type element) {
  FactorTile rounded;
  for (auto [numbers, words] : llvm::zip(tile, rounded))
    for (size_t i = 0; i < numbers.size(); i += 2)
      words.push_back(pack({bitsOf(numbers[i].to(element)),
                            bitsOf(numbers[i + 1].to(element))}));
  return rounded;
}

static Buffer locatePair(Kernel &k, const Buffer &row, int pair) {
  return (row + getTileColumn(k, 0)).asUnits(2 * row.getElementBytes()) +
         kTileRowLanes * pair;
}

SmallVector<UInt> loadTileRow(Kernel &k, function_ref<Buffer()> locateRow,
                              const Int &width, int columns,
                              const Pred &wanted) {
  Registers<UInt> words(columns / 8, k.u32(0));
  // An address from outside the branch would stay in registers for the store.
  k.when(wanted, [&] {
    Buffer row = locateRow();
    for (int pair = 0; pair < columns / 8; ++pair)
      words[pair] = locatePair(k, row, pair).loadIf(8 * pair < width);
  });
  return {words.begin(), words.end()};
}

void storeTileRow(Kernel &k, const Buffer &row, const Int &width,
                  ArrayRef<UInt> pairs) {
  for (int pair = 0; std::cmp_less(pair, pairs.size()); ++pair)
    k.when(8 * pair < width,
           [&] { locatePair(k, row, pair).store(pairs[pair]); });
}

void SharedMatrix::startRowCopy(Kernel &k, const Buffer &source,
                                const Int &offset, const UInt &width,
                                const Pred &exists) const {
  kernels::startRowCopy(k, bytes + 2 * (k.thread() % kRowCopyLanes * 8),
                        16 * kRowCopyLanes, columns, source, offset, width,
                        exists);
}

void startRowCopy(Kernel &k, const Buffer &mine, int stepBytes, int columns,
                  const Buffer &source, const Int &offset, const UInt &width,
                  const Pred &exists) {
  UInt first = k.thread() % kRowCopyLanes * 8;
  for (int column = 0; column < columns; column += 8 * kRowCopyLanes) {
    int end = column + 8 * kRowCopyLanes;
    Pred isInside = (width >= end) | (first + column < width);
    // Even a copy that reads nothing gets an address inside the array.
    k.when(k.boolean(end <= columns) | (first + column < columns), [&] {
      k.copyAsync((mine + column / (8 * kRowCopyLanes) * stepBytes).asUnits(16),
                  source + select(isInside, first + column, 0) + offset,
                  exists & isInside);
    });
  }
}

static SmallVector<Value> getMembers(Kernel &k, Value aggregate) {
  return llvm::map_to_vector(llvm::seq<int64_t>(4), [&](int64_t i) -> Value {
    return LLVM::ExtractValueOp::create(k, aggregate, i);
  });
}

static Type getFourOf(Type member) {
  return LLVM::LLVMStructType::getLiteral(member.getContext(),
                                          SmallVector<Type>(4, member));
}

/// Adds to the columns from `8 * pair` the product over the depths from
/// `16 * step`.
static void emitMMA(Kernel &k, Type element, const FactorTile &a, size_t step,
                    ArrayRef<Value> b, SumTile &sums, size_t pair) {
  SmallVector<Value> factors = {a[0][2 * step].get(),
                                a[1][2 * step].get(),
                                a[0][2 * step + 1].get(),
                                a[1][2 * step + 1].get(),
                                b[0],
                                b[1]};
  if (element.isF16())
    for (Value &word : factors)
      word = LLVM::BitcastOp::create(k, VectorType::get(2, element), word);
  Float *places[] = {&sums[0][2 * pair], &sums[0][2 * pair + 1],
                     &sums[1][2 * pair], &sums[1][2 * pair + 1]};
  NVVM::MMATypes type =
      element.isF16() ? NVVM::MMATypes::f16 : NVVM::MMATypes::bf16;
  Value result = NVVM::MmaOp::create(
      k, getFourOf(k.getF32Type()), ValueRange(factors).take_front(4),
      ValueRange(factors).take_back(2),
      ValueRange(
          llvm::map_to_vector(places, [](Float *x) { return x->get(); })),
      {16, 8, 16}, std::nullopt, std::nullopt, std::array{type, type},
      std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
  for (auto [place, sum] : llvm::zip(places, getMembers(k, result)))
    *place = Float(k, sum);
}

static SumTile multiply(Kernel &k, const FactorTile &a, const SharedMatrix &b,
                        SumTile sums, bool rowsAreDepths) {
  int rowBytes = SharedMatrix::getRowBytes(b.columns);
  int depthBytes = rowsAreDepths ? rowBytes : 2;
  int columnBytes = rowsAreDepths ? 2 : rowBytes;
  // Each 8 lanes name the rows of one 8 x 8 quarter of the piece.
  Buffer mine =
      b.bytes + (k.lane() % 8 * rowBytes + (k.lane() & 8) * depthBytes +
                 k.lane() / 16 * (8 * columnBytes));
  for (size_t step = 0; step < a[0].size() / 2; ++step)
    for (size_t piece = 0; piece < sums[0].size() / 4; ++piece) {
      Buffer at =
          mine + static_cast<int64_t>(
                     kTileRows * (step * depthBytes + piece * columnBytes));
      SmallVector<Value> words = getMembers(
          k, NVVM::LdMatrixOp::create(
                 k, getFourOf(k.getI32Type()), at.get(), 4,
                 rowsAreDepths ? NVVM::MMALayout::col : NVVM::MMALayout::row,
                 NVVM::LdStMatrixShapeAttr::get(k.getContext(), 8, 8),
                 NVVM::LdStMatrixEltType::B16));
      for (size_t half : {0, 1})
        emitMMA(k, b.element, a, step, ArrayRef(words).slice(2 * half, 2), sums,
                2 * piece + half);
    }
  return sums;
}

SumTile multiplyAdd(Kernel &k, const FactorTile &a, const SharedMatrix &b,
                    SumTile sums) {
  return multiply(k, a, b, std::move(sums), /*rowsAreDepths=*/true);
}

SumTile multiplyAddTransposed(Kernel &k, const FactorTile &a,
                              const SharedMatrix &b, SumTile sums) {
  return multiply(k, a, b, std::move(sums), /*rowsAreDepths=*/false);
}

HeldTile::HeldTile(Kernel &k, FactorTile tile, int units, const Buffer &parking)
    : k(k), held(std::move(tile)) {
  size_t kept = held[0].size() - 2 * size_t(units);
  for (size_t i = kept; i < held[0].size(); i += 2) {
    parked.push_back(parking.asUnits(16) + k.thread() +
                     k.threads() * parked.size());
    parked.back().store(
        pack({held[0][i], held[0][i + 1], held[1][i], held[1][i + 1]}));
  }
  for (SmallVector<UInt> &row : held)
    row.truncate(kept);
}

SumTile HeldTile::multiplyTransposed(const SharedMatrix &b, int rows) const {
  SumTile sums = multiplyAddTransposed(k, held, b, makeZeroTile(k, rows));
  auto column = static_cast<int64_t>(8 * held[0].size());
  for (const Buffer &unit : parked) {
    SmallVector<UInt> words = unpack(unit.loadVolatile(), 32);
    FactorTile step = {{{words[0], words[1]}, {words[2], words[3]}}};
    sums = multiplyAddTransposed(k, step, b.dropColumns(k.u32(column)), sums);
    column += kTileRows;
  }
  return sums;
}

SumTile readTile(const CarriedTile &sums) {
  return {SmallVector<Float>(sums[0]->begin(), sums[0]->end()),
          SmallVector<Float>(sums[1]->begin(), sums[1]->end())};
}

void addProduct(Kernel &k, const CarriedTile &sums, const SumTile &weights,
                const SharedMatrix &rows) {
  SumTile added =
      multiplyAdd(k, roundTile(weights, rows.element), rows, readTile(sums));
  for (int half : {0, 1})
    llvm::copy(added[half], sums[half]->begin());
}

} // namespace mlir::pluck::kernels
