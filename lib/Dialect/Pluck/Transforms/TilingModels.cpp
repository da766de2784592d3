//===- TilingModels.cpp - TilingInterface for Pluck's ops -----------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A tile is the same op on slices. The ops have no destinations, so upstream
// makes them from the reified shapes.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/IR/LoopNest.h"
#include "Dialect/Pluck/IR/PublicOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Interfaces/TilingInterface.h"
#include "pluck/Dialect/Pluck/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::pluck;

namespace {
/// A box in the loops of an op, or in one of its tensors.
struct Tile {
  SmallVector<OpFoldResult> offsets, sizes;
};

class Tiler {
public:
  Tiler(Operation *op, OpBuilder &builder)
      : op(cast<OperatorInterface>(op)), builder(builder),
        nest(LoopNest::of(this->op)) {}

  Tile getDomain() {
    Tile domain;
    for (const LoopNest::Loop &loop : nest.loops) {
      domain.offsets.push_back(builder.getIndexAttr(0));
      domain.sizes.push_back(getSize(loop.extent));
    }
    return domain;
  }

  /// What `loops` touch of a tensor. Results are numbered after the operands.
  Tile project(unsigned tensor, const Tile &loops);
  /// The least box of loops that gives `tile` of a result, and whether it gives
  /// no more.
  std::pair<Tile, bool> enclose(unsigned result, const Tile &tile);
  FailureOr<TilingResult> build(const Tile &loops);
  FailureOr<TilingResult> buildResult(unsigned result, const Tile &tile);

private:
  OpFoldResult getSize(const Extent &extent) {
    if (std::optional<int64_t> size = extent.getStatic())
      return builder.getIndexAttr(*size);
    return extent.materialize(
        builder, op.getLoc(), [&](Value tensor, int64_t i) {
          return builder.createOrFold<tensor::DimOp>(op.getLoc(), tensor, i);
        });
  }
  template <typename OpTy>
  OpFoldResult apply(OpFoldResult lhs, OpFoldResult rhs) {
    Value left = getValueOrCreateConstantIndexOp(builder, op.getLoc(), lhs);
    Value right = getValueOrCreateConstantIndexOp(builder, op.getLoc(), rhs);
    return getAsOpFoldResult(
        builder.createOrFold<OpTy>(op.getLoc(), left, right));
  }
  OpFoldResult getGroupSize(int loop, OpFoldResult whole) {
    OpFoldResult one = builder.getIndexAttr(1);
    OpFoldResult groups =
        apply<arith::MaxSIOp>(getSize(nest.loops[loop].extent), one);
    return apply<arith::MaxSIOp>(apply<arith::DivSIOp>(whole, groups), one);
  }
  bool isCut(LoopNest::Access access) {
    return access.loop >= 0 &&
           nest.loops[access.loop].kind == LoopNest::Independent;
  }
  tensor::ExtractSliceOp slice(Value tensor, const Tile &tile) {
    return tensor::ExtractSliceOp::create(
        builder, op.getLoc(), tensor, tile.offsets, tile.sizes,
        SmallVector<OpFoldResult>(tile.sizes.size(), builder.getIndexAttr(1)));
  }

  OperatorInterface op;
  OpBuilder &builder;
  LoopNest nest;
};
} // namespace

Tile Tiler::project(unsigned tensor, const Tile &loops) {
  unsigned operands = op->getNumOperands();
  Tile tile;
  tile.sizes =
      tensor < operands
          ? tensor::getMixedSizes(builder, op.getLoc(), op->getOperand(tensor))
          : reifyResultSizes(builder, op)[tensor - operands];
  tile.offsets.resize(tile.sizes.size(), builder.getIndexAttr(0));
  for (auto [access, offset, size] :
       llvm::zip(nest.tensors[tensor], tile.offsets, tile.sizes)) {
    if (!isCut(access))
      continue;
    offset = loops.offsets[access.loop];
    OpFoldResult whole = std::exchange(size, loops.sizes[access.loop]);
    if (access.isGrouped) {
      OpFoldResult group = getGroupSize(access.loop, whole);
      offset = apply<arith::MulIOp>(offset, group);
      size = apply<arith::MulIOp>(size, group);
    }
  }
  return tile;
}

std::pair<Tile, bool> Tiler::enclose(unsigned result, const Tile &tile) {
  Tile loops = getDomain();
  bool isExact = true;
  ArrayRef<int64_t> shape =
      cast<ShapedType>(op->getResultTypes()[result]).getShape();
  for (auto [access, offset, size, whole] :
       llvm::zip(nest.tensors[op->getNumOperands() + result], tile.offsets,
                 tile.sizes, shape)) {
    if (!isCut(access)) {
      isExact &= getConstantIntValue(size) == whole;
      continue;
    }
    loops.offsets[access.loop] = offset;
    loops.sizes[access.loop] = size;
    if (OpFoldResult group =
            access.isGrouped
                ? getGroupSize(access.loop, getSize(nest.groupedExtent))
                : nullptr;
        group && !isOneInteger(group)) {
      OpFoldResult first = apply<arith::DivSIOp>(offset, group);
      OpFoldResult end =
          apply<arith::CeilDivSIOp>(apply<arith::AddIOp>(offset, size), group);
      loops.offsets[access.loop] = first;
      loops.sizes[access.loop] = apply<arith::SubIOp>(end, first);
      isExact = false;
    }
  }
  return {loops, isExact};
}

FailureOr<TilingResult> Tiler::build(const Tile &loops) {
  for (auto [i, loop] : llvm::enumerate(nest.loops))
    if (loop.kind != LoopNest::Independent &&
        (!isZeroInteger(loops.offsets[i]) ||
         getConstantIntValue(loops.sizes[i]) != loop.extent.getStatic()))
      return op.emitOpError() << "cannot be tiled along loop " << i
                              << ", whose steps are not independent";

  TilingResult tiled;
  SmallVector<Value> operands = op->getOperands();
  for (auto [i, operand] : llvm::enumerate(operands)) {
    if (llvm::none_of(nest.tensors[i],
                      [&](LoopNest::Access access) { return isCut(access); }))
      continue;
    operand = slice(operand, project(i, loops));
    tiled.generatedSlices.push_back(operand.getDefiningOp());
  }
  SmallVector<Type> types;
  for (OpResult result : op->getResults())
    types.push_back(
        cast<RankedTensorType>(result.getType())
            .clone(
                decomposeMixedValues(
                    project(operands.size() + result.getResultNumber(), loops)
                        .sizes)
                    .first));
  Operation *copy = op->clone();
  copy->setOperands(operands);
  for (auto [result, type] : llvm::zip(copy->getResults(), types))
    result.setType(type);
  tiled.tiledOps.push_back(builder.insert(copy));
  llvm::append_range(tiled.tiledValues, copy->getResults());
  return tiled;
}

FailureOr<TilingResult> Tiler::buildResult(unsigned result, const Tile &tile) {
  auto [loops, isExact] = enclose(result, tile);
  FailureOr<TilingResult> tiled = build(loops);
  if (failed(tiled))
    return failure();
  Value value = tiled->tiledValues[result];
  if (!isExact) {
    Tile inside = project(op->getNumOperands() + result, loops);
    for (auto [offset, wanted] : llvm::zip(inside.offsets, tile.offsets))
      offset = apply<arith::SubIOp>(wanted, offset);
    value = slice(value, {inside.offsets, tile.sizes});
  }
  tiled->tiledValues = {value};
  return tiled;
}

namespace {
template <typename OpTy>
struct TilingModel : TilingInterface::ExternalModel<TilingModel<OpTy>, OpTy> {
  using Sizes = ArrayRef<OpFoldResult>;
  static Tile join(Sizes offsets, Sizes sizes) {
    return {llvm::to_vector(offsets), llvm::to_vector(sizes)};
  }

  SmallVector<utils::IteratorType> getLoopIteratorTypes(Operation *op) const {
    return llvm::map_to_vector(LoopNest::of(cast<OperatorInterface>(op)).loops,
                               [](const LoopNest::Loop &loop) {
                                 return loop.kind == LoopNest::Independent
                                            ? utils::IteratorType::parallel
                                            : utils::IteratorType::reduction;
                               });
  }
  SmallVector<Range> getIterationDomain(Operation *op,
                                        OpBuilder &builder) const {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(op);
    return llvm::map_to_vector(
        Tiler(op, builder).getDomain().sizes, [&](OpFoldResult size) {
          return Range{builder.getIndexAttr(0), size, builder.getIndexAttr(1)};
        });
  }
  FailureOr<TilingResult> getTiledImplementation(Operation *op,
                                                 OpBuilder &builder,
                                                 Sizes offsets,
                                                 Sizes sizes) const {
    return Tiler(op, builder).build(join(offsets, sizes));
  }
  LogicalResult
  getResultTilePosition(Operation *op, OpBuilder &builder, unsigned result,
                        Sizes offsets, Sizes sizes,
                        SmallVector<OpFoldResult> &resultOffsets,
                        SmallVector<OpFoldResult> &resultSizes) const {
    Tile tile =
        Tiler(op, builder)
            .project(op->getNumOperands() + result, join(offsets, sizes));
    resultOffsets = tile.offsets;
    resultSizes = tile.sizes;
    return success();
  }
  FailureOr<TilingResult>
  generateResultTileValue(Operation *op, OpBuilder &builder, unsigned result,
                          Sizes offsets, Sizes sizes) const {
    return Tiler(op, builder).buildResult(result, join(offsets, sizes));
  }
  LogicalResult getIterationDomainTileFromResultTile(
      Operation *op, OpBuilder &builder, unsigned result, Sizes offsets,
      Sizes sizes, SmallVectorImpl<OpFoldResult> &loopOffsets,
      SmallVectorImpl<OpFoldResult> &loopSizes) const {
    auto [loops, isExact] =
        Tiler(op, builder).enclose(result, join(offsets, sizes));
    loopOffsets = loops.offsets;
    loopSizes = loops.sizes;
    return success(isExact);
  }
};
} // namespace

void pluck::registerTilingModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, PluckDialect *) {
    forEachCutOp([&]<typename OpTy>() {
      OpTy::template attachInterface<TilingModel<OpTy>>(*context);
    });
  });
}
