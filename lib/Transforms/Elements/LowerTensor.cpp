//===- LowerTensor.cpp - tensor's ops as element ops ----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/IR/Internal/TableOps.h"
#include "Transforms/Elements/ElementBuilder.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "pluck/Dialect/Pluck/IR/PluckDialect.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::pluck {

static SmallVector<Int> toSizes(ElementBuilder &b,
                                ArrayRef<OpFoldResult> sizes) {
  return llvm::map_to_vector(sizes,
                             [&](OpFoldResult size) { return b.size(size); });
}

namespace {
struct Slice {
  /// Requires it to lie within `whole`.
  Slice(ElementBuilder &b, OffsetSizeAndStrideOpInterface op, Value whole)
      : offsets(toSizes(b, op.getMixedOffsets())),
        sizes(toSizes(b, op.getMixedSizes())),
        strides(toSizes(b, op.getMixedStrides())) {
    for (auto [i, limit] : llvm::enumerate(b.dims(whole))) {
      b.require(strides[i] > 0,
                "the stride in dimension " + Twine(i) +
                    " to be above {1}, but found {0}",
                strides[i], b.i64(0));
      b.require(UInt(offsets[i]) <= UInt(limit),
                "the offset in dimension " + Twine(i) +
                    " to be from 0 to {1}, but found {0}",
                offsets[i], limit);
      Int left = limit - offsets[i];
      Int room = select(left > 0, (left - 1) / max(strides[i], 1) + 1, 0);
      b.require(UInt(sizes[i]) <= UInt(room),
                "the size in dimension " + Twine(i) +
                    " to be from 0 to {1}, but found {0}; no more fits after "
                    "the offset",
                sizes[i], room);
    }
  }

  SmallVector<Int> offsets, sizes, strides;
};
} // namespace

template <typename T>
static SmallVector<T> drop(ArrayRef<T> all,
                           const llvm::SmallBitVector &dropped) {
  SmallVector<T> kept;
  for (auto [i, item] : llvm::enumerate(all))
    if (!dropped[i])
      kept.push_back(item);
  return kept;
}

static Value lower(ElementBuilder &b, tensor::ExtractSliceOp op) {
  Slice slice(b, op, op.getSource());
  llvm::SmallBitVector dropped = op.getDroppedDims();
  return b.elements(op.getType(), drop<Int>(slice.sizes, dropped),
                    [&](ArrayRef<Int> at) {
                      SmallVector<Int> indices = slice.offsets;
                      const Int *next = at.begin();
                      for (auto [i, index] : llvm::enumerate(indices))
                        if (!dropped[i])
                          index += *next++ * slice.strides[i];
                      return b.read(op.getSource(), indices);
                    });
}

/// Whether a tensor has a buffer anyway, which an op may change.
static bool hasOwnBuffer(Value tensor) {
  if (auto castOp = tensor.getDefiningOp<tensor::CastOp>())
    return hasOwnBuffer(castOp.getSource());
  if (auto argument = dyn_cast<BlockArgument>(tensor)) {
    auto function = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp());
    return !function ||
           function.getArgAttr(argument.getArgNumber(), kInPlaceAttr);
  }
  Operation *op = tensor.getDefiningOp();
  return isa<InsertOp, OperatorInterface, ScanOp, scf::ForOp>(op) ||
         marks::kProduct.isOn(op);
}

static Value insertInPlace(ElementBuilder &b, tensor::InsertSliceOp op,
                           const Slice &slice) {
  Value source = op.getSource();
  if (llvm::SmallBitVector dropped = op.getDroppedDims(); dropped.any())
    source = b.elements(
        b.getKnownType(getElementTypeOrSelf(source), slice.sizes), slice.sizes,
        [&](ArrayRef<Int> at) { return b.read(source, drop(at, dropped)); });
  auto toValues = [](ArrayRef<Int> numbers) {
    return llvm::map_to_vector(numbers, std::mem_fn(&Int::get));
  };
  return InsertOp::create(b, op.getType(), source, op.getDest(),
                          toValues(slice.offsets), toValues(slice.strides))
      .getResult();
}

/// Any other destination must be computed or copied, and that takes the slice
/// in.
static Value lower(ElementBuilder &b, tensor::InsertSliceOp op) {
  Slice slice(b, op, op.getDest());
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (auto [i, found, expected] :
       llvm::enumerate(b.dims(op.getSource()), drop<Int>(slice.sizes, dropped)))
    b.requireEqual("dimension " + Twine(i) + " of its source", found, expected);
  if (hasOwnBuffer(op.getDest()))
    return insertInPlace(b, op, slice);
  return b.elements(op.getType(), b.dims(op.getDest()), [&](ArrayRef<Int> at) {
    Pred inside = b.boolean(true);
    SmallVector<Int> indices;
    for (auto [index, offset, size, stride] :
         llvm::zip(at, slice.offsets, slice.sizes, slice.strides)) {
      indices.push_back((index - offset) / stride);
      inside &= (index >= offset) &
                (indices.back() * stride == index - offset) &
                (indices.back() < size);
    }
    return b.choose(
        inside,
        [&] { return b.read(op.getSource(), drop<Int>(indices, dropped)); },
        [&] { return b.readAligned(op.getDest(), at); },
        op.getType().getElementType());
  });
}

/// An index out of range changes nothing, and is a fault.
static Value lower(ElementBuilder &b, tensor::InsertOp op) {
  SmallVector<Int> sizes = b.dims(op.getDest());
  return b.elements(op.getType(), sizes, [&](ArrayRef<Int> at) {
    Pred isHere = b.boolean(true);
    Value old = b.readAligned(op.getDest(), at);
    for (auto [i, index] : llvm::enumerate(op.getIndices())) {
      isHere &= b.size(index) == at[i];
      old = b.choose(
          UInt(b.size(index)) < UInt(sizes[i]), [&] { return old; },
          [&] {
            return b.fault(old, b.i64(static_cast<int64_t>(i)), b.size(index),
                           "indices", "an index must lie within its dimension");
          },
          old.getType());
    }
    return select(isHere, UInt(b, op.getScalar()), UInt(b, old)).get();
  });
}

/// Negative padding crops, as in PyTorch.
static Value lower(ElementBuilder &b, tensor::PadOp op) {
  constexpr int64_t kMost = int64_t(1) << 48;
  SmallVector<Int> inner = b.dims(op.getSource()),
                   low = toSizes(b, op.getMixedLowPad()),
                   high = toSizes(b, op.getMixedHighPad());
  SmallVector<Int> sizes;
  for (auto [i, known] : llvm::enumerate(op.getType().getShape())) {
    for (const Int &amount : {low[i], high[i]})
      b.require(UInt(amount + kMost) <= 2 * kMost,
                "padding " + Twine(i) +
                    " to be from -{1} to {1}, but found {0}",
                amount, b.i64(kMost));
    sizes.push_back(low[i] + inner[i] + high[i]);
    if (ShapedType::isStatic(known))
      b.requireEqual("dimension " + Twine(i) + " of its result", sizes.back(),
                     b.i64(known));
  }
  return b.elements(op.getType(), sizes, [&](ArrayRef<Int> at) {
    Pred inside = b.boolean(true);
    SmallVector<Int> indices;
    for (auto [index, before, size] : llvm::zip(at, low, inner)) {
      indices.push_back(index - before);
      inside &= UInt(indices.back()) < UInt(size);
    }
    return b.choose(
        inside, [&] { return b.read(op.getSource(), indices); },
        [&] { return b.inlineBlock(*op.getBody(), b.toIndices(at)).front(); },
        op.getType().getElementType());
  });
}

static Value readConcatenated(ElementBuilder &b, ValueRange parts,
                              ArrayRef<Int> lengths, SmallVector<Int> at,
                              uint64_t axis) {
  if (parts.size() == 1)
    return b.read(parts.front(), at);
  return b.choose(
      at[axis] < lengths.front(), [&] { return b.read(parts.front(), at); },
      [&] {
        at[axis] -= lengths.front();
        return readConcatenated(b, parts.drop_front(), lengths.drop_front(), at,
                                axis);
      },
      getElementTypeOrSelf(parts.front()));
}

/// Requires `sizes` to be the static ones of `type`.
static void requireType(ElementBuilder &b, ArrayRef<Int> sizes,
                        RankedTensorType type) {
  for (auto [i, size, known] : llvm::enumerate(sizes, type.getShape()))
    if (ShapedType::isStatic(known))
      b.requireEqual("dimension " + Twine(i) + " of its result", size,
                     b.i64(known));
}

/// A kernel's parameters hold 4 KiB. So many parts are first joined in groups.
static Value concatenate(ElementBuilder &b, ValueRange parts,
                         RankedTensorType type, unsigned axis) {
  constexpr size_t kMaxParts = 32;
  if (parts.size() > kMaxParts) {
    SmallVector<int64_t> shape(type.getShape());
    shape[axis] = ShapedType::kDynamic;
    SmallVector<Value> groups;
    for (size_t i = 0; i < parts.size(); i += kMaxParts)
      groups.push_back(
          concatenate(b, parts.slice(i, std::min(kMaxParts, parts.size() - i)),
                      type.clone(shape), axis));
    return concatenate(b, groups, type, axis);
  }
  SmallVector<Int> sizes = b.dims(parts.front());
  SmallVector<Int> lengths =
      llvm::map_to_vector(parts, [&](Value part) { return b.dim(part, axis); });
  sizes[axis] = std::accumulate(lengths.begin(), lengths.end(), b.i64(0));
  requireType(b, sizes, type);
  return b.elements(type, sizes, [&](ArrayRef<Int> at) {
    return readConcatenated(b, parts, lengths, llvm::to_vector(at), axis);
  });
}

/// Inserts the parts one by one, so that each lookup and each op of bags can
/// write its own. The other parts go in last, a run of them at a time.
static Value concatenateInPlace(ElementBuilder &b, tensor::ConcatOp op) {
  unsigned axis = op.getDim();
  SmallVector<int64_t> shape(op.getType().getShape());
  shape[axis] = ShapedType::kDynamic;
  SmallVector<std::pair<Value, Int>> gathered, others;
  Int end = b.i64(0);
  for (ValueRange rest = op.getInputs(); !rest.empty();) {
    auto count =
        static_cast<size_t>(llvm::find_if(rest, findSoleGather) - rest.begin());
    Value part = count <= 1 ? rest.front()
                            : concatenate(b, rest.take_front(count),
                                          op.getType().clone(shape), axis);
    (count == 0 ? gathered : others).emplace_back(part, end);
    end += b.dim(part, axis);
    rest = rest.drop_front(std::max<size_t>(count, 1));
  }
  SmallVector<Int> sizes = b.dims(op.getInputs().front());
  sizes[axis] = end;
  requireType(b, sizes, op.getType());
  Value whole = b.empty(op.getType(), sizes).get();
  llvm::append_range(gathered, others);
  for (const auto &[part, start] : gathered) {
    SmallVector<Value> offsets(sizes.size(), b.i64(0).get());
    offsets[axis] = start.get();
    whole = InsertOp::create(b, op.getType(), part, whole, offsets,
                             SmallVector<Value>(sizes.size(), b.i64(1).get()))
                .getResult();
    marks::kPart.set(whole.getDefiningOp(), axis);
  }
  return whole;
}

static Value lower(ElementBuilder &b, tensor::ConcatOp op, bool insertsParts) {
  SmallVector<Int> sizes = b.dims(op.getInputs().front());
  for (auto [number, part] : llvm::enumerate(op.getInputs()))
    for (auto [i, size] : llvm::enumerate(b.dims(part)))
      if (i != op.getDim())
        b.requireEqual("dimension " + Twine(i) + " of operand " + Twine(number),
                       size, sizes[i]);
  if (insertsParts && llvm::count_if(op.getInputs(), findSoleGather) > 1)
    return concatenateInPlace(b, op);
  return concatenate(b, op.getInputs(), op.getType(), op.getDim());
}

/// A reshape is a view, unless its source only moves data, in which case it
/// joins that. `groups` pairs some of the result's dimensions with some of the
/// source's.
static Value reshape(ElementBuilder &b, Value source, RankedTensorType type,
                     ArrayRef<Int> sizes,
                     ArrayRef<std::pair<size_t, size_t>> groups) {
  SmallVector<Int> old = b.dims(source);
  requireType(b, sizes, type);
  size_t next = 0, nextOld = 0;
  for (auto [count, oldCount] : groups) {
    b.requireEqual("the elements of its result's sizes",
                   b.multiply(sizes.slice(next, count)),
                   b.multiply(ArrayRef(old).slice(nextOld, oldCount)));
    next += count;
    nextOld += oldCount;
  }
  if (!getMovedElement(getElementOp(source)))
    return ViewOp::create(b, type, source, b.toIndices(sizes), ValueRange());
  Value result = b.elements(type, sizes, [&](ArrayRef<Int> at) {
    SmallVector<Int> indices;
    size_t done = 0;
    for (auto [count, oldCount] : groups) {
      Int flat = b.i64(0);
      for (size_t end = done + count; done < end; ++done)
        flat = flat * sizes[done] + at[done];
      llvm::append_range(
          indices,
          b.unflatten(flat, ArrayRef(old).slice(indices.size(), oldCount)));
    }
    return b.read(source, indices);
  });
  marks::kPermutes.set(result.getDefiningOp());
  return result;
}

static Value lower(ElementBuilder &b, tensor::ExpandShapeOp op) {
  SmallVector<std::pair<size_t, size_t>> groups;
  for (const ReassociationIndices &group : op.getReassociationIndices())
    groups.emplace_back(group.size(), 1);
  if (groups.empty())
    groups.emplace_back(op.getResultType().getRank(), 0);
  return reshape(b, op.getSrc(), op.getResultType(),
                 toSizes(b, op.getMixedOutputShape()), groups);
}

static Value lower(ElementBuilder &b, tensor::CollapseShapeOp op) {
  SmallVector<Int> old = b.dims(op.getSrc()), sizes;
  SmallVector<std::pair<size_t, size_t>> groups;
  for (const ReassociationIndices &group : op.getReassociationIndices()) {
    groups.emplace_back(1, group.size());
    sizes.push_back(
        b.multiply(ArrayRef(old).slice(group.front(), group.size())));
  }
  if (groups.empty())
    groups.emplace_back(0, old.size());
  return reshape(b, op.getSrc(), op.getResultType(), sizes, groups);
}

/// Only with a shape whose numbers the host has.
static Value lower(ElementBuilder &b, tensor::ReshapeOp op) {
  SmallVector<Int> sizes;
  DenseIntElementsAttr literal;
  if (auto list = op.getShape().getDefiningOp<tensor::FromElementsOp>())
    sizes = llvm::map_to_vector(
        list.getElements(), [&](Value size) { return Int(b, size).to(64); });
  else if (matchPattern(op.getShape(), m_Constant(&literal)))
    sizes = llvm::map_to_vector(
        literal, [&](const APInt &size) { return b.i64(size.getSExtValue()); });
  else
    return nullptr;
  return reshape(b, op.getSource(), cast<RankedTensorType>(op.getType()), sizes,
                 {{sizes.size(), b.dims(op.getSource()).size()}});
}

static SmallVector<Int> getSizes(ElementBuilder &b, RankedTensorType type,
                                 ValueRange dynamic) {
  return toSizes(b, getMixedValues(type.getShape(), dynamic, b));
}

static Value lower(ElementBuilder &b, tensor::GenerateOp op) {
  return b.elements(
      op.getType(), getSizes(b, op.getType(), op.getDynamicExtents()),
      [&](ArrayRef<Int> at) {
        return b.inlineBlock(op.getBody().front(), b.toIndices(at)).front();
      });
}

static Value lower(ElementBuilder &b, tensor::SplatOp op) {
  return b.elements(op.getType(),
                    getSizes(b, op.getType(), op.getDynamicSizes()),
                    [&](ArrayRef<Int>) { return op.getInput(); });
}

static Value listScalars(ElementBuilder &b, ValueRange scalars,
                         RankedTensorType type) {
  // Each may be a kernel's parameter.
  constexpr size_t kMaxScalars = 128;
  SmallVector<Int> sizes = getSizes(b, type, {});
  if (scalars.size() > kMaxScalars) {
    auto getListType = [&](ValueRange list) {
      return type.clone(static_cast<int64_t>(list.size()));
    };
    SmallVector<Value> parts;
    for (size_t i = 0; i < scalars.size(); i += kMaxScalars) {
      ValueRange part =
          scalars.slice(i, std::min(kMaxScalars, scalars.size() - i));
      parts.push_back(listScalars(b, part, getListType(part)));
    }
    return ViewOp::create(b, type,
                          concatenate(b, parts, getListType(scalars), 0),
                          b.toIndices(sizes), ValueRange());
  }
  return b.elements(type, sizes, [&](ArrayRef<Int> at) {
    Int flat = b.i64(0);
    for (auto [index, size] : llvm::zip(at, sizes))
      flat = flat * size + index;
    UInt result(b, b.zero(type.getElementType()));
    for (auto [i, element] : llvm::enumerate(scalars))
      result = select(flat == i, UInt(b, element), result);
    return result.get();
  });
}

static Value lower(ElementBuilder &b, tensor::FromElementsOp op) {
  return listScalars(b, op.getElements(), op.getType());
}

/// A large splat is computed, so that it takes no room in the program.
static Value lower(ElementBuilder &b, arith::ConstantOp op) {
  auto splat = dyn_cast<SplatElementsAttr>(op.getValue());
  if (!splat || splat.getNumElements() <= 64)
    return nullptr;
  Type element = splat.getElementType();
  return b.elements(
      op.getType(), getSizes(b, cast<RankedTensorType>(op.getType()), {}),
      [&](ArrayRef<Int>) {
        return b.fromBits(
            b.bits(isa<FloatType>(element)
                       ? splat.getSplatValue<APFloat>().bitcastToAPInt()
                       : splat.getSplatValue<APInt>()),
            element);
      });
}

/// A result of an op of arith or math on whole tensors.
static Value lowerElementwise(ElementBuilder &b, OpResult result) {
  Operation *op = result.getOwner();
  auto tensors = llvm::make_filter_range(
      op->getOperands(), [](Value x) { return isa<TensorType>(x.getType()); });
  SmallVector<Int> sizes = b.dims(*tensors.begin());
  for (Value tensor : tensors)
    for (auto [i, size] : llvm::enumerate(b.dims(tensor)))
      b.requireEqual("dimension " + Twine(i) + " of each operand", size,
                     sizes[i]);
  auto type = cast<RankedTensorType>(result.getType());
  requireType(b, sizes, type);
  return b.elements(type, sizes, [&](ArrayRef<Int> at) {
    SmallVector<Value> elements;
    for (Value operand : op->getOperands())
      elements.push_back(isa<TensorType>(operand.getType())
                             ? b.readAligned(operand, at)
                             : operand);
    Operation *scalar = b.clone(*op);
    scalar->setOperands(elements);
    for (Value each : scalar->getResults())
      each.setType(getElementTypeOrSelf(each));
    return scalar->getResult(result.getResultNumber());
  });
}

SmallVector<Value> lowerTensorOp(ElementBuilder &b, Operation *op,
                                 bool insertsParts) {
  if (OpTrait::hasElementwiseMappableTraits(op))
    return llvm::map_to_vector(op->getResults(), [&](OpResult result) {
      return lowerElementwise(b, result);
    });
  Value result =
      llvm::TypeSwitch<Operation *, Value>(op)
          .Case([&](tensor::ConcatOp concat) {
            return lower(b, concat, insertsParts);
          })
          .Case<arith::ConstantOp, tensor::CollapseShapeOp,
                tensor::ExpandShapeOp, tensor::ExtractSliceOp,
                tensor::FromElementsOp, tensor::GenerateOp, tensor::InsertOp,
                tensor::InsertSliceOp, tensor::PadOp, tensor::ReshapeOp,
                tensor::SplatOp>([&](auto typed) { return lower(b, typed); })
          .Default(Value());
  return result ? SmallVector<Value>{result} : SmallVector<Value>();
}

} // namespace mlir::pluck
