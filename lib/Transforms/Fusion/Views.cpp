//===- Views.cpp - Attention on slices and transposes ---------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// After fusion, a chain of slices, transposes and expansions is an element op
// that yields one extract, at indices that are linear in its own. That is a
// strided view.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Elements/ElementBuilder.h"
#include "Transforms/Fusion/Fusion.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::pluck {

/// A constant, and then a factor for each of an element op's indices.
using Linear = SmallVector<Int>;

static Linear scale(Linear form, const Int &factor) {
  for (Int &term : form)
    term *= factor;
  return form;
}

static Linear add(Linear form, const Linear &other) {
  for (auto [term, more] : llvm::zip(form, other))
    term += more;
  return form;
}

static std::optional<Linear> findLinearForm(ElementBuilder &b,
                                            linalg::GenericOp op, Value index) {
  Linear form(op.getNumLoops() + 1, b.i64(0));
  Operation *step = index.getDefiningOp();
  if (!index.getType().isIndex() && !index.getType().isInteger(64))
    return std::nullopt;
  if (!op->isAncestor(index.getParentRegion()->getParentOp())) {
    form[0] = Int(b, index).to(64);
    return form;
  }
  if (auto own = dyn_cast_if_present<linalg::IndexOp>(step)) {
    form[own.getDim() + 1] = b.i64(1);
    return form;
  }
  if (!isa_and_present<arith::IndexCastOp, arith::AddIOp, arith::MulIOp>(step))
    return std::nullopt;
  std::optional<Linear> lhs = findLinearForm(b, op, step->getOperand(0));
  if (isa<arith::IndexCastOp>(step) || !lhs)
    return lhs;
  std::optional<Linear> rhs = findLinearForm(b, op, step->getOperand(1));
  if (!rhs || isa<arith::AddIOp>(step))
    return rhs ? std::optional(add(*lhs, *rhs)) : std::nullopt;
  auto isConstant = [](const Linear &x) {
    return llvm::all_of(llvm::drop_begin(x),
                        [](const Int &f) { return f.known() == 0; });
  };
  if (isConstant(*lhs))
    std::swap(lhs, rhs);
  return isConstant(*rhs) ? std::optional(scale(*lhs, rhs->front()))
                          : std::nullopt;
}

static SmallVector<Int> getDenseStrides(ElementBuilder &b,
                                        ArrayRef<Int> sizes) {
  return llvm::map_to_vector(llvm::seq(sizes.size()), [&](size_t i) {
    return b.multiply(sizes.drop_front(i + 1));
  });
}

static void viewInput(Operation *attention, OpOperand &input,
                      const Remarks &remarks) {
  linalg::GenericOp op = getElementOp(input.get());
  tensor::ExtractOp read = getMovedElement(op);
  if (!read)
    return;
  ElementBuilder b(attention);
  Linear layout(op.getNumLoops() + 1, b.i64(0));
  for (auto [index, stride] : llvm::zip(
           read.getIndices(), getDenseStrides(b, b.dims(read.getTensor())))) {
    std::optional<Linear> form = findLinearForm(b, op, index);
    if (!form)
      return (void)remarks.notFused(op, "it is not a slice or a transpose");
    layout = add(layout, scale(*form, stride));
  }
  SmallVector<Int> sizes = b.dims(op.getOutputs().front());
  if (layout.back().known() != 1 && sizes.back().known() != 1)
    return (void)remarks.notFused(
        op, "attention needs its last dimension to be contiguous");
  input.set(ViewOp::create(b, input.get().getType(), read.getTensor(),
                           b.toIndices(sizes), b.toIndices(layout)));
  remarks.fused(op, "attention's loads");
}

/// The result goes straight into a reader that only permutes and merges its
/// dimensions. For each of the result's dimensions, gives its place in the
/// order of that reader's memory.
static std::optional<SmallVector<size_t>> findOrder(linalg::GenericOp op,
                                                    tensor::ExtractOp read) {
  // The reader's dimension, and the way from it to the index: a quotient, which
  // is the outer part, or a remainder at each step.
  SmallVector<std::tuple<int64_t, std::string, size_t>> keys;
  for (auto [i, index] : llvm::enumerate(read.getIndices())) {
    std::string way;
    Operation *step = index.getDefiningOp();
    for (; isa_and_present<arith::IndexCastOp, arith::DivUIOp, arith::RemUIOp>(
             step);
         step = step->getOperand(0).getDefiningOp())
      if (!isa<arith::IndexCastOp>(step))
        way.insert(0, isa<arith::DivUIOp>(step) ? "q" : "r");
    auto own = dyn_cast_if_present<linalg::IndexOp>(step);
    if (!own && cast<ShapedType>(read.getTensor().getType())
                        .getDimSize(static_cast<unsigned>(i)) != 1)
      return std::nullopt;
    keys.emplace_back(own ? static_cast<int64_t>(own.getDim()) : -1, way, i);
  }
  llvm::sort(keys);
  if (!marks::kPermutes.isOn(op) || std::get<2>(keys.back()) + 1 != keys.size())
    return std::nullopt;
  return llvm::map_to_vector(keys,
                             [](const auto &key) { return std::get<2>(key); });
}

static void viewResult(DispatchOp attention, const Remarks &remarks) {
  Value out = attention.getResult(0);
  auto read = out.hasOneUse() ? dyn_cast<tensor::ExtractOp>(*out.user_begin())
                              : nullptr;
  linalg::GenericOp op = read ? findEnclosingElementOp(read) : nullptr;
  if (!op || getMovedElement(op) != read)
    return;
  std::optional<SmallVector<size_t>> order = findOrder(op, read);
  if (!order)
    return (void)remarks.notFused(
        op,
        "attention can only write a transpose that keeps its last dimension");
  {
    ElementBuilder b(attention);
    Value buffer = attention.getOutputs().front();
    SmallVector<Int> sizes = b.dims(buffer);
    Linear layout(sizes.size() + 1, b.i64(0));
    for (auto [i, stride] : llvm::zip(
             *order,
             getDenseStrides(b, llvm::map_to_vector(*order, [&](size_t i) {
                               return sizes[i];
                             }))))
      layout[i + 1] = stride;
    attention.getOutputsMutable()[0].set(ViewOp::create(
        b, buffer.getType(), buffer, b.toIndices(sizes), b.toIndices(layout)));
  }
  {
    ElementBuilder b(op);
    op->replaceAllUsesWith(ViewOp::create(
        b, op.getType(0), out, b.toIndices(b.dims(op.getOutputs().front())),
        ValueRange()));
  }
  remarks.fused(op, "attention's stores");
  op.erase();
}

void useViews(Operation *attention, const Remarks &remarks) {
  for (OpOperand &input : attention->getOpOperands().take_front(3)) {
    linalg::GenericOp copy = getElementOp(input.get());
    viewInput(attention, input, remarks);
    if (!copy)
      continue;
    copy.getResult(0).replaceUsesWithIf(
        copy.getOutputs().front(),
        [](OpOperand &use) { return isa<tensor::DimOp>(use.getOwner()); });
    if (copy->use_empty())
      copy.erase();
  }
  if (auto dispatch = dyn_cast<DispatchOp>(attention))
    viewResult(dispatch, remarks);
}

} // namespace mlir::pluck
