//===- Picker.cpp - One op that stands for the members of a batch ---------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builder/Picker.h"
#include "Dialect/Pluck/IR/Internal/Elements.h"
#include "Dialect/Pluck/IR/Internal/HostOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::pluck::kernels {

/// `memref` without the casts that only hide its static sizes.
static Value skipCasts(Value memref) {
  while (auto castOp = memref.getDefiningOp<memref::CastOp>())
    memref = castOp.getSource();
  return memref;
}

static Int toInt(Builder &b, OpFoldResult size) {
  std::optional<int64_t> known = getConstantIntValue(size);
  return known ? b.i64(*known) : Int(b, cast<Value>(size)).to(64);
}

Int getDim(Builder &b, Value memref, int64_t dimension) {
  if (int64_t size = cast<MemRefType>(memref.getType()).getDimSize(dimension);
      ShapedType::isStatic(size))
    return b.i64(size);
  memref = skipCasts(memref);
  if (auto view = memref.getDefiningOp<memref::ReinterpretCastOp>())
    return toInt(b, view.getMixedSizes()[dimension]);
  return toInt(b, b.createOrFold<memref::DimOp>(memref, dimension));
}

SmallVector<Int> getViewLayout(Builder &b, Value memref) {
  auto view = skipCasts(memref).getDefiningOp<memref::ReinterpretCastOp>();
  if (!view || cast<MemRefType>(memref.getType()).getLayout().isIdentity())
    return {};
  SmallVector<Int> layout = {toInt(b, view.getMixedOffsets().front())};
  for (OpFoldResult stride : view.getMixedStrides())
    layout.push_back(toInt(b, stride));
  return layout;
}

Value Picker::pick(ArrayRef<Value> values) {
  if (llvm::all_equal(llvm::map_range(
          values, [](Value x) { return getAsOpFoldResult(x); })))
    return values.front();
  auto type = MemRefType::get(std::ssize(values), values.front().getType());
  return PickOp::create(inside, type.getElementType(),
                        ListOp::create(outside, type, values), member);
}

Int Picker::pickNumber(ArrayRef<int64_t> numbers) {
  return {inside, pick(llvm::map_to_vector(numbers, [&](int64_t number) {
            return outside.i64(number).get();
          }))};
}

Int Picker::pickSite(ArrayRef<Operation *> ops) {
  return pickNumber(llvm::map_to_vector(ops, [](Operation *op) {
    return marks::kFaultSite.get(op).value_or(0);
  }));
}

Value Picker::pickBuffer(ArrayRef<Value> buffers) {
  auto type = MemRefType::get({}, getElementTypeOrSelf(buffers.front()));
  return pick(llvm::map_to_vector(buffers, [&](Value buffer) {
    return reshapeBuffer(outside, outside.getLoc(), buffer, type, {});
  }));
}

/// The sizes, then the offset and the strides, with `rank` dimensions.
static SmallVector<Int> describe(Builder &b, Value memref, int64_t rank) {
  int64_t added = rank - cast<MemRefType>(memref.getType()).getRank();
  SmallVector<Int> numbers(added, b.i64(1));
  for (int64_t i = added; i < rank; ++i)
    numbers.push_back(getDim(b, memref, i - added));
  SmallVector<Int> layout = getViewLayout(b, memref);
  if (layout.empty()) {
    layout.assign(rank + 1, b.i64(1));
    layout.front() = b.i64(0);
    for (int64_t i = rank - 1; i > 0; --i)
      layout[i] = layout[i + 1] * numbers[i];
  } else {
    layout.insert(layout.begin() + 1, added, b.i64(0));
  }
  llvm::append_range(numbers, layout);
  return numbers;
}

Value Picker::pickMemref(ArrayRef<Value> memrefs) {
  SmallVector<Value> all =
      llvm::filter_to_vector(memrefs, [](Value x) { return x != nullptr; });
  if (llvm::all_equal(all))
    return all.empty() ? nullptr : all.front();
  int64_t rank = 0;
  bool areDense = true;
  for (Value memref : all) {
    rank = std::max(rank, cast<MemRefType>(memref.getType()).getRank());
    areDense &= getViewLayout(outside, memref).empty();
  }
  SmallVector<Value> buffers;
  SmallVector<SmallVector<Value>> lists(areDense ? rank : 2 * rank + 1);
  for (Value own : memrefs) {
    Value memref = own ? own : all.front();
    buffers.push_back(skipViews(memref));
    for (auto [list, number] :
         llvm::zip(lists, describe(outside, memref, rank)))
      list.push_back(number.get());
  }
  Value buffer =
      llvm::all_equal(buffers) ? buffers.front() : pickBuffer(buffers);
  SmallVector<OpFoldResult> picked =
      llvm::map_to_vector(lists, [&](ArrayRef<Value> list) {
        return getAsOpFoldResult(
            Int(inside, pick(list)).to(inside.getIndexType()).get());
      });
  ArrayRef<OpFoldResult> sizes = ArrayRef(picked).take_front(rank);
  if (!areDense)
    return memref::ReinterpretCastOp::create(
        inside, buffer, picked[rank], sizes, ArrayRef(picked).take_back(rank));
  auto type = MemRefType::get(decomposeMixedValues(sizes).first,
                              getElementTypeOrSelf(buffer));
  return reshapeBuffer(inside, inside.getLoc(), buffer, type, sizes);
}

OpFoldResult Picker::pickClause(ArrayRef<OpFoldResult> clauses, Type type,
                                int neutral) {
  if (llvm::all_equal(clauses))
    return clauses.front();
  return pick(llvm::map_to_vector(clauses, [&](OpFoldResult clause) {
    if (!isa<FloatType>(type))
      return (clause ? toInt(outside, clause) : outside.i64(neutral)).get();
    if (auto value = dyn_cast_if_present<Value>(clause))
      return Float(outside, value).to(type).get();
    return outside
        .real(type,
              clause
                  ? cast<FloatAttr>(cast<Attribute>(clause)).getValueAsDouble()
                  : neutral)
        .get();
  }));
}

BagOperands Picker::pickOperands(ArrayRef<BagOperands> members) {
  BagOperands op = members.front();
  auto each = [&](auto field) {
    return llvm::map_to_vector(
        members, [&](const BagOperands &one) { return one.*field; });
  };
  auto eachUpdate = [&](auto field) {
    return llvm::map_to_vector(
        members, [&](const BagOperands &one) { return one.update.*field; });
  };
  for (Value BagOperands::*field : std::initializer_list<Value BagOperands::*>{
           &BagOperands::ids, &BagOperands::offsets, &BagOperands::grad,
           &BagOperands::weights, &BagOperands::table})
    op.*field = pickMemref(each(field));
  Type size = outside.getI64Type();
  Type sum = getSumType(getElementTypeOrSelf(op.grad ? op.grad : op.table));
  op.rows = pickClause(each(&BagOperands::rows), size, 0);
  op.offset = pickClause(each(&BagOperands::offset), size, 0);
  op.update.state = pickMemref(eachUpdate(&UpdateOperands::state));
  op.update.scale = pickClause(eachUpdate(&UpdateOperands::scale), sum, 1);
  op.update.eps = pickClause(eachUpdate(&UpdateOperands::eps), sum, 0);
  op.update.offset = pickClause(eachUpdate(&UpdateOperands::offset), size, 0);
  return op;
}

} // namespace mlir::pluck::kernels
