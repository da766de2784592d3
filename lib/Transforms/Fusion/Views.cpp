//===- Views.cpp - Attention on slices and transposes ---------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// After fusion, a chain of slices, transposes and reshapes is an element op
// that yields one extract, at indices that are linear in its own. That is a
// strided view.
//
//===----------------------------------------------------------------------===//

#include "Analysis/SizeAlgebra.h"
#include "Transforms/Elements/ElementBuilder.h"
#include "Transforms/Fusion/Fusion.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::pluck {

/// A constant, and then a factor for each of an element op's indices.
using Linear = SmallVector<Int>;

/// Narrower integers wrap.
static bool isWide(Value x) {
  return x.getType().isIndex() || x.getType().isInteger(64);
}

namespace {
/// A sum of an element op's values, each with a factor that the host knows.
/// Going backwards through the body replaces each value by its operands, until
/// only the op's own indices are left.
class IndexSum {
public:
  IndexSum(ElementBuilder &b, linalg::GenericOp op)
      : b(b), op(op), form(op.getNumLoops() + 1, b.i64(0)) {}

  void add(Value value, const Int &factor);
  /// Nothing if the sum is not linear in those indices.
  std::optional<Linear> solve();

private:
  /// `value` on the host, if it is the same for every element.
  std::optional<Int> hoist(Value value);
  bool expand(Operation *step, const Int &factor);
  bool joinParts(Value whole);

  ElementBuilder &b;
  linalg::GenericOp op;
  Linear form;
  DenseMap<Value, Int> factors;
  /// For a value and a divisor, the factors of the quotient and the remainder.
  llvm::MapVector<std::pair<Value, Value>, std::array<Int, 2>> parts;
};
} // namespace

std::optional<Int> IndexSum::hoist(Value value) {
  if (!op->isAncestor(value.getParentRegion()->getParentOp()))
    return Int(b, value).to(64);
  Operation *step = value.getDefiningOp();
  if (!isa_and_present<arith::IndexCastOp, arith::AddIOp, arith::MulIOp,
                       arith::MaxSIOp>(step) ||
      !isWide(step->getOperand(0)))
    return std::nullopt;
  std::optional<Int> lhs = hoist(step->getOperand(0));
  if (!lhs || isa<arith::IndexCastOp>(step))
    return lhs;
  std::optional<Int> rhs = hoist(step->getOperand(1));
  if (!rhs || isa<arith::MaxSIOp>(step))
    return rhs ? std::optional(max(*lhs, *rhs)) : std::nullopt;
  return isa<arith::AddIOp>(step) ? *lhs + *rhs : *lhs * *rhs;
}

void IndexSum::add(Value value, const Int &factor) {
  if (std::optional<Int> fixed = hoist(value))
    form[0] += *fixed * factor;
  else
    factors.try_emplace(value, b.i64(0)).first->second += factor;
}

bool IndexSum::expand(Operation *step, const Int &factor) {
  if (auto own = dyn_cast<linalg::IndexOp>(step)) {
    form[own.getDim() + 1] += factor;
    return true;
  }
  if (!llvm::all_of(step->getOperands(), isWide))
    return false;
  if (isa<arith::IndexCastOp, arith::AddIOp>(step)) {
    for (Value operand : step->getOperands())
      add(operand, factor);
    return true;
  }
  if (isa<arith::DivUIOp, arith::RemUIOp>(step)) {
    std::array none = {b.i64(0), b.i64(0)};
    auto &pair =
        parts.try_emplace({step->getOperand(0), step->getOperand(1)}, none)
            .first->second;
    pair[isa<arith::RemUIOp>(step) ? 1 : 0] += factor;
    return true;
  }
  for (unsigned i : {0, 1})
    if (std::optional<Int> fixed = isa<arith::MulIOp>(step)
                                       ? hoist(step->getOperand(i))
                                       : std::nullopt) {
      add(step->getOperand(1 - i), factor * *fixed);
      return true;
    }
  return false;
}

/// A reshape splits an index into a quotient and a remainder. They are the
/// index again if the two dimensions lie in memory as one.
bool IndexSum::joinParts(Value whole) {
  for (auto &[split, pair] : parts) {
    if (split.first != whole)
      continue;
    // A divisor is kept from being 0, which only an empty tensor would need.
    Value divisor = split.second;
    if (auto guard = divisor.getDefiningOp<arith::MaxSIOp>();
        guard && isOneInteger(guard.getRhs()))
      divisor = guard.getLhs();
    std::optional<Int> size = hoist(divisor);
    SizeAlgebra algebra;
    if (!size ||
        algebra.of(pair[0].get()) != algebra.of((pair[1] * *size).get()))
      return false;
    add(whole, pair[1]);
  }
  parts.remove_if(
      [&](const auto &entry) { return entry.first.first == whole; });
  return true;
}

std::optional<Linear> IndexSum::solve() {
  for (Operation &step : llvm::reverse(op.getBody()->without_terminator())) {
    if (step.getNumResults() != 1)
      continue;
    Value value = step.getResult(0);
    if (!joinParts(value))
      return std::nullopt;
    if (!factors.contains(value))
      continue;
    Int factor = factors[value];
    factors.erase(value);
    if (!expand(&step, factor))
      return std::nullopt;
  }
  return factors.empty() && parts.empty() ? std::optional(form) : std::nullopt;
}

static bool replaceByView(OpOperand &input, StringRef reader,
                          const Remarks &remarks) {
  linalg::GenericOp op = getElementOp(input.get());
  tensor::ExtractOp read = getMovedElement(op);
  if (!read)
    return false;
  ElementBuilder b(input.getOwner());
  IndexSum address(b, op);
  for (auto [index, stride] : llvm::zip(
           read.getIndices(), b.getDenseStrides(b.dims(read.getTensor()))))
    address.add(index, stride);
  std::optional<Linear> found = address.solve();
  if (!found)
    return remarks.notFused(op, "no strides can express it, so it is copied");
  const Linear &layout = *found;
  SmallVector<Int> sizes = b.dims(op.getOutputs().front());
  if (layout.back().known() != 1 && sizes.back().known() != 1)
    return remarks.notFused(
        op, reader + " needs its last dimension to be contiguous");
  input.set(ViewOp::create(b, input.get().getType(), read.getTensor(),
                           b.toIndices(sizes), b.toIndices(layout)));
  remarks.fused(op, reader + "'s loads");
  return true;
}

bool viewInput(OpOperand &input, StringRef reader, const Remarks &remarks) {
  linalg::GenericOp copy = getElementOp(input.get());
  if (!copy)
    return false;
  bool isViewed = replaceByView(input, reader, remarks);
  copy.getResult(0).replaceUsesWithIf(
      copy.getOutputs().front(),
      [](OpOperand &use) { return isa<tensor::DimOp>(use.getOwner()); });
  if (copy->use_empty())
    copy.erase();
  return isViewed;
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
    for (auto [i, stride] :
         llvm::zip(*order, b.getDenseStrides(llvm::map_to_vector(
                               *order, [&](size_t i) { return sizes[i]; }))))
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
  for (OpOperand &input : attention->getOpOperands().take_front(3))
    viewInput(input, "attention", remarks);
  if (auto dispatch = dyn_cast<DispatchOp>(attention))
    viewResult(dispatch, remarks);
}

} // namespace mlir::pluck
