//===- TensorBuilder.cpp - Tensors for the lowerings ----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builder/TensorBuilder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::pluck {

Int TensorBuilder::dim(Value tensor, int64_t dimension) {
  return size(createOrFold<tensor::DimOp>(tensor, dimension));
}

SmallVector<Int> TensorBuilder::dims(Value tensor) {
  return llvm::map_to_vector(
      llvm::seq(cast<ShapedType>(tensor.getType()).getRank()),
      [&](int64_t i) { return dim(tensor, i); });
}

Int TensorBuilder::countElements(Value tensor) {
  SmallVector<Int> sizes = dims(tensor);
  return std::accumulate(sizes.begin(), sizes.end(), i64(1),
                         std::multiplies<Int>());
}

Int TensorBuilder::size(OpFoldResult size) {
  if (std::optional<int64_t> number = getConstantIntValue(size))
    return i64(*number);
  return Int(*this, cast<Value>(size)).to(64);
}

OpFoldResult TensorBuilder::toSize(const Int &size) {
  if (std::optional<int64_t> known = size.known())
    return getIndexAttr(*known);
  return toIndices(size).front();
}

SmallVector<Value> TensorBuilder::toIndices(ArrayRef<Int> indices) {
  return llvm::map_to_vector(indices, [&](const Int &i) {
    return i.isLiteral() ? i.materialize(*this, getIndexType())
                         : i.to(getIndexType()).get();
  });
}

Tensor TensorBuilder::empty(Type type, ArrayRef<Int> sizes) {
  SmallVector<Int> dynamic;
  for (auto [size, known] :
       llvm::zip_equal(sizes, cast<ShapedType>(type).getShape()))
    if (ShapedType::isDynamic(known))
      dynamic.push_back(size);
  return {*this, tensor::EmptyOp::create(*this, type, toIndices(dynamic))};
}

RankedTensorType TensorBuilder::getKnownType(Type element,
                                             ArrayRef<Int> sizes) {
  SmallVector<int64_t> shape = llvm::map_to_vector(sizes, [](const Int &size) {
    return size.known().value_or(ShapedType::kDynamic);
  });
  return RankedTensorType::get(shape, element);
}

Tensor TensorBuilder::scratch(Type element, ArrayRef<Int> sizes) {
  return empty(getKnownType(element, sizes), sizes);
}

Tensor TensorBuilder::emptyResult(unsigned number) {
  if (!destinations.empty())
    return {*this, destinations[number]};
  auto op = cast<OperatorInterface>(replaced);
  SmallVector<OpFoldResult> sizes = reifyResultSizes(*this, op)[number];
  return {*this, tensor::EmptyOp::create(*this, op->getResult(number).getType(),
                                         decomposeMixedValues(sizes).second)};
}

Tensor TensorBuilder::fill(const Tensor &tensor, Value element) {
  return {*this,
          linalg::FillOp::create(*this, element, tensor.get()).getResult(0)};
}

Value TensorBuilder::flatten(Value tensor, int64_t count) {
  auto type = cast<RankedTensorType>(tensor.getType());
  if (count == 1)
    return tensor;
  int64_t joined = count == 0 ? 2 : count;
  int64_t rank = count == 0 ? type.getRank() + 1 : type.getRank();
  SmallVector<ReassociationIndices> groups;
  if (type.getRank() > 0)
    groups.push_back(llvm::to_vector<2>(llvm::seq(joined)));
  for (int64_t i = joined; i < rank; ++i)
    groups.push_back({i});
  if (count > 1)
    return tensor::CollapseShapeOp::create(*this, tensor, groups);
  return tensor::ExpandShapeOp::create(
      *this, RankedTensorType(RankedTensorType::Builder(type).insertDim(1, 0)),
      tensor, groups);
}

Value TensorBuilder::tabulate(const Int &size,
                              function_ref<Int(const Int &)> valueAt) {
  return generate(scratch(getI64Type(), size),
                  [&](ArrayRef<Int> i, Value) { return valueAt(i[0]).get(); })
      .get();
}

Value TensorBuilder::read(Value tensor, ArrayRef<Int> indices) {
  return tensor::ExtractOp::create(*this, tensor, toIndices(indices));
}

Int TensorBuilder::readIndex(Value tensor, ArrayRef<Int> indices) {
  return Int(*this, read(tensor, indices)).to(64);
}

Float TensorBuilder::readFloat(Value tensor, ArrayRef<Int> indices) {
  Float element(*this, read(tensor, indices));
  return element.to(getSumType(element.type()));
}

/// Arith has no ops for signed and unsigned integers, but LLVM erases the
/// casts.
static Value reinterpret(TensorBuilder &b, Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (isa<FloatType>(value.getType()) || isa<FloatType>(type))
    return b.createOrFold<arith::BitcastOp>(type, value);
  return UnrealizedConversionCastOp::create(b, type, value).getResult(0);
}

UInt TensorBuilder::readBits(Value tensor, ArrayRef<Int> indices) {
  return toBits(read(tensor, indices));
}

UInt TensorBuilder::toBits(Value element) {
  return {*this, reinterpret(*this, element,
                             getIntegerType(
                                 element.getType().getIntOrFloatBitWidth()))};
}

Value TensorBuilder::fromBits(const UInt &bits, Type element) {
  return reinterpret(*this, bits.get(), element);
}

void TensorBuilder::write(Var<Tensor> &tensor, ArrayRef<Int> indices,
                          Value element) {
  tensor = Tensor(*this, tensor::InsertOp::create(*this, element, tensor.get(),
                                                  toIndices(indices)));
}

void TensorBuilder::writeIndex(Var<Tensor> &tensor, ArrayRef<Int> indices,
                               const Int &value) {
  write(tensor, indices, value.to(getElementTypeOrSelf(tensor.type())).get());
}

void TensorBuilder::accumulate(Var<Tensor> &tensor, ArrayRef<Int> indices,
                               const Float &term) {
  write(tensor, indices, (readFloat(tensor.get(), indices) + term).get());
}

Tensor TensorBuilder::generate(const Tensor &destination,
                               function_ref<Value(ArrayRef<Int>, Value)> body) {
  auto type = cast<RankedTensorType>(destination.type());
  auto generic = linalg::GenericOp::create(
      *this, type, ValueRange(), destination.get(),
      getMultiDimIdentityMap(type.getRank()),
      SmallVector<utils::IteratorType>(type.getRank(),
                                       utils::IteratorType::parallel));
  InsertionGuard guard(*this);
  Block *block =
      createBlock(&generic.getRegion(), {}, type.getElementType(), getLoc());
  SmallVector<Int> indices;
  for (int64_t i = 0; i < type.getRank(); ++i)
    indices.push_back(size(linalg::IndexOp::create(*this, i).getResult()));
  linalg::YieldOp::create(*this, body(indices, block->getArgument(0)));
  return {*this, generic.getResult(0)};
}

Value TensorBuilder::map(ValueRange inputs, Type element,
                         function_ref<Value(ValueRange)> body) {
  auto type = cast<RankedTensorType>(inputs.front().getType()).clone(element);
  Value destination = empty(type, dims(inputs.front())).get();
  auto generic = linalg::GenericOp::create(
      *this, type, inputs, destination,
      SmallVector<AffineMap>(inputs.size() + 1,
                             getMultiDimIdentityMap(type.getRank())),
      SmallVector<utils::IteratorType>(type.getRank(),
                                       utils::IteratorType::parallel));
  InsertionGuard guard(*this);
  Block *block = createBlock(&generic.getRegion());
  for (Value operand : generic->getOperands())
    block->addArgument(getElementTypeOrSelf(operand), getLoc());
  linalg::YieldOp::create(*this, body(block->getArguments().drop_back()));
  return generic.getResult(0);
}

Tensor TensorBuilder::gatherRows(const Tensor &destination, Value source,
                                 function_ref<Int(ArrayRef<Int>)> rowOf) {
  auto type = cast<RankedTensorType>(source.getType());
  return generate(destination, [&](ArrayRef<Int> indices, Value) {
    SmallVector<Int> at = {rowOf(indices.drop_back(type.getRank() - 1))};
    llvm::append_range(at, indices.take_back(type.getRank() - 1));
    Var<UInt> bits =
        constant<UInt>(getIntegerType(type.getElementTypeBitWidth()), 0);
    when(at.front() >= 0, [&] { bits = readBits(source, at); });
    return fromBits(bits, type.getElementType());
  });
}

/// Whether a size of `tensor` is 0, in its type or once constants are folded.
static bool isKnownEmpty(Value tensor) {
  if (auto op = tensor.getDefiningOp<DestinationStyleOpInterface>())
    return isKnownEmpty(op.getTiedOpOperand(cast<OpResult>(tensor))->get());
  if (auto empty = tensor.getDefiningOp<tensor::EmptyOp>())
    return llvm::any_of(empty.getMixedSizes(), isZeroInteger);
  return llvm::is_contained(cast<ShapedType>(tensor.getType()).getShape(), 0);
}

SmallVector<Tensor> TensorBuilder::forEachRow(
    ArrayRef<Tensor> outputs, int64_t axis,
    function_ref<void(ArrayRef<Int>, kernels::Registers<Tensor> &)> body) {
  kernels::Registers<Tensor> rows;
  SmallVector<OpFoldResult> bounds =
      tensor::getMixedSizes(*this, getLoc(), outputs[0].get());
  // A slice of an empty tensor would not verify.
  if (llvm::any_of(outputs,
                   [](const Tensor &x) { return isKnownEmpty(x.get()); }))
    return llvm::to_vector(outputs);
  if (bounds.size() == 1) {
    rows.insert(rows.end(), outputs.begin(), outputs.end());
    body({}, rows);
    return {rows.begin(), rows.end()};
  }
  SmallVector<OpFoldResult> ones(bounds.size(), getIndexAttr(1));
  SmallVector<SmallVector<OpFoldResult>> sizes(outputs.size(), ones);
  for (auto [output, rowSizes] : llvm::zip(outputs, sizes))
    rowSizes[axis] = tensor::getMixedSize(*this, getLoc(), output.get(), axis);
  bounds.erase(bounds.begin() + axis);
  auto forall = scf::ForallOp::create(
      *this, bounds, llvm::map_to_vector(outputs, std::mem_fn(&Tensor::get)),
      std::nullopt);

  InsertionGuard guard(*this);
  setInsertionPointToStart(forall.getBody());
  SmallVector<OpFoldResult> offsets =
      getAsOpFoldResult(forall.getInductionVars());
  SmallVector<Int> indices =
      llvm::map_to_vector(offsets, [&](OpFoldResult i) { return size(i); });
  offsets.insert(offsets.begin() + axis, getIndexAttr(0));
  for (auto [shared, rowSizes] : llvm::zip(forall.getRegionIterArgs(), sizes)) {
    auto type = cast<RankedTensorType>(shared.getType());
    rows.emplace_back(
        Tensor(*this, tensor::ExtractSliceOp::create(
                          *this, type.clone({type.getDimSize(axis)}), shared,
                          offsets, rowSizes, ones)));
  }
  body(indices, rows);
  setInsertionPointToStart(forall.getTerminator().getBody());
  for (auto [row, shared, rowSizes] :
       llvm::zip(rows, forall.getRegionIterArgs(), sizes))
    tensor::ParallelInsertSliceOp::create(*this, row.get(), shared, offsets,
                                          rowSizes, ones);
  return llvm::map_to_vector(
      forall.getResults(), [&](Value result) { return Tensor(*this, result); });
}

SmallVector<Value> TensorBuilder::inlineBlock(Block &block,
                                              ValueRange arguments,
                                              ArrayRef<Int> loopIndices) {
  SmallVector<Value> indices = toIndices(loopIndices);
  IRMapping mapping;
  mapping.map(block.getArguments(), arguments);
  block.walk([&](linalg::IndexOp index) {
    mapping.map(index.getResult(), indices[index.getDim()]);
  });
  for (Operation &op : llvm::drop_end(block)) {
    if (isa<linalg::IndexOp>(op))
      continue;
    clone(op, mapping)->walk([&](linalg::IndexOp index) {
      index.replaceAllUsesWith(indices[index.getDim()]);
      index.erase();
    });
  }
  return llvm::map_to_vector(block.back().getOperands(), [&](Value value) {
    return mapping.lookupOrDefault(value);
  });
}

void TensorBuilder::forEachIndex(
    ArrayRef<Int> sizes, function_ref<void(ArrayRef<Int>, const Int &)> body) {
  if (sizes.empty())
    return body({}, i64(0));
  forEachIndex(sizes.drop_back(),
               [&](ArrayRef<Int> outer, const Int &position) {
                 loop<Int>(0, sizes.back(), 1, [&](const Int &i) {
                   SmallVector<Int> indices(outer);
                   indices.push_back(i);
                   body(indices, position * sizes.back() + i);
                 });
               });
}

void TensorBuilder::checkEach(const Int &begin, const Int &end, int kind,
                              const Int &position,
                              function_ref<Int(const Int &)> valueAt,
                              function_ref<Pred(const Int &)> isBroken) {
  Var<Pred> any = boolean(false);
  loop<Int>(begin, end, 1, [&](const Int &i) { any |= isBroken(valueAt(i)); });
  when(any, [&] {
    loop<Int>(begin, end, 1, [&](const Int &i) {
      Int value = valueAt(i);
      reportFault(isBroken(value), kind, position + i, value);
    });
  });
}

void TensorBuilder::reportFault(const Pred &broken, int kind,
                                const Int &position, const Int &value) {
  when(broken, [&] {
    func::CallOp::create(
        *this, kReportFaultFunction, TypeRange(),
        ValueRange{getFaultSite(kind).get(), position.get(), value.get()});
  });
}

APInt getBits(Attribute number) {
  auto real = dyn_cast<FloatAttr>(number);
  return real ? real.getValue().bitcastToAPInt()
              : cast<IntegerAttr>(number).getValue();
}

SmallVector<Value>
buildBefore(RewriterBase &rewriter, Operation *op, bool reportFaults,
            function_ref<SmallVector<Value>(TensorBuilder &)> build) {
  Operation *previous = op->getPrevNode();
  SmallVector<Value> results;
  {
    TensorBuilder builder(op, reportFaults);
    results = build(builder);
  }
  if (OpBuilder::Listener *listener = rewriter.getListener())
    for (Operation *made = previous ? previous->getNextNode()
                                    : &op->getBlock()->front();
         made != op; made = made->getNextNode())
      made->walk<WalkOrder::PreOrder>([&](Operation *inner) {
        listener->notifyOperationInserted(inner, {});
      });
  return results;
}

} // namespace mlir::pluck
