//===- Partition.cpp - From shardings to each device's program ------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Annotations first spread to neighbouring values as hints. Each op is then cut
// as its operands lie, or else as its results are wanted. The new ops go before
// the old ones, which are erased at the end.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/IR/Internal/HostOps.h"
#include "Dialect/Pluck/IR/Internal/Marks.h"
#include "Transforms/Sharding/Cut.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"
#include "pluck/Conversion/Passes.h"
#include "pluck/Dialect/Pluck/Transforms/Passes.h"

#include <map>

namespace mlir::pluck {
#define GEN_PASS_DEF_PARTITIONPASS
#include "pluck/Conversion/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;

static bool isSplit(const Layout &layout) {
  return llvm::any_of(layout, [](const Axes &axes) { return !axes.empty(); });
}

/// Whether each device can make any block of `tensor` by itself.
static bool isUniform(Value tensor) {
  auto type = dyn_cast<RankedTensorType>(tensor.getType());
  if (!type || !isStorable(type.getElementType()))
    return false;
  SplatElementsAttr splat;
  auto fill = tensor.getDefiningOp<linalg::FillOp>();
  return tensor.getDefiningOp<tensor::EmptyOp>() ||
         matchPattern(tensor, m_Constant(&splat)) ||
         (fill && isUniform(fill.output()));
}

static SmallVector<Value> getOperandsAndResults(Operation *op) {
  SmallVector<Value> values = op->getOperands();
  llvm::append_range(values, op->getResults());
  return values;
}

namespace {
class Partitioner : public PartSource {
public:
  Partitioner(func::FuncOp function, shard::GridOp grid)
      : function(function), body(function.front()), b(&body.front(), grid) {}
  LogicalResult run(ArrayRef<Operation *> ops);

  const Part &get(Value value) final { return parts.at(value.getImpl()); }
  Part getIn(Value value, const Spans &spans) final;
  IRMapping mapCaptures(Operation *op) final;

private:
  LogicalResult readAnnotations();
  void spreadHints(Operation *op, bool forward);
  Layout getLayout(Value value) {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    return hints.contains(value) ? hints.lookup(value)
                                 : Layout(type ? type.getRank() : 0);
  }
  void set(Value value, const Part &part) { parts[value.getImpl()] = part; }
  Part getIn(Value value, const Layout &layout) {
    return getIn(value, b.split(get(value).spans, layout));
  }
  Value getWhole(Value value, Operation *user);
  void addArguments();
  void visit(Operation *op);
  void buildReturn(func::ReturnOp op);

  func::FuncOp function;
  Block &body;
  PartBuilder b;
  DenseMap<Value, Layout> hints;
  std::map<void *, Part> parts;
  /// Those of the arguments and then the results.
  SmallVector<Layout> boundary;
};
} // namespace

/// An argument is whole unless it is annotated.
LogicalResult Partitioner::readAnnotations() {
  for (bool forUsers : {false, true})
    for (auto annotation : body.getOps<shard::ShardOp>()) {
      if (annotation.getAnnotateForUsers() != forUsers)
        continue;
      if (!annotation.getSharding().getDefiningOp<shard::ShardingOp>())
        return annotation.emitOpError(
            "requires its sharding to come from shard.sharding");
      FailureOr<Layout> layout = readLayout(annotation.getSharding(), b.grid,
                                            annotation, annotation.getLoc());
      if (failed(layout))
        return failure();
      hints[annotation] = *layout;
      Value source = annotation.getSrc();
      if (!forUsers || !isa<BlockArgument>(source) ||
          llvm::all_of(source.getUsers(),
                       llvm::IsaPred<shard::ShardOp, tensor::DimOp>))
        hints.try_emplace(source, *layout);
    }
  for (Value argument : body.getArguments())
    hints.try_emplace(argument, getLayout(argument));
  for (auto [number, result] :
       llvm::enumerate(body.getTerminator()->getOperands()))
    if (Value argument = findInPlaceArgument(function, number))
      hints.try_emplace(result, getLayout(argument));
  return success();
}

/// A gradient's table is left to its users.
void Partitioner::spreadHints(Operation *op, bool forward) {
  LoopNest nest = getLoopNest(op);
  if (nest.loops.empty() || (forward && isa<EmbeddingLookupGradOp>(op)))
    return;
  SmallVector<Value> values = getOperandsAndResults(op);
  Layout loops = assignAxes(nest, llvm::map_to_vector(values, [&](Value value) {
                              return getLayout(value);
                            }));
  for (auto [i, value] : llvm::enumerate(values))
    if (Layout layout = projectAxes(nest, loops, i);
        forward == (i >= op->getNumOperands()) && isSplit(layout) &&
        !isUniform(value))
      hints.try_emplace(value, layout);
}

Part Partitioner::getIn(Value value, const Spans &spans) {
  if (!isUniform(value))
    return b.reshard(get(value), spans);
  Tensor block = b.empty(b.getLocalType(value.getType(), spans),
                         PartBuilder::getBlocks(spans));
  if (auto fill = value.getDefiningOp<linalg::FillOp>())
    block = b.fill(block, get(fill.value()).local);
  if (SplatElementsAttr splat; matchPattern(value, m_Constant(&splat)))
    block = b.fill(block,
                   b.fromBits(b.bits(getBits(splat.getSplatValue<Attribute>())),
                              splat.getElementType()));
  return {block.get(), spans};
}

Value Partitioner::getWhole(Value value, Operation *user) {
  const Part &part = get(value);
  if (part.spans.empty())
    return part.local;
  if (isSplit(part.getLayout()))
    emitWarning(user->getLoc())
        << "'" << user->getName()
        << "' op cannot work on parts, so every device gathers the whole "
        << value.getType();
  return b.createOrFold<tensor::CastOp>(
      value.getType(),
      b.reshard(part, b.split(part.spans, Layout(part.spans.size()))).local);
}

IRMapping Partitioner::mapCaptures(Operation *op) {
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  IRMapping mapping;
  for (Value value : captured)
    mapping.map(value, getWhole(value, op));
  return mapping;
}

/// Each argument's block, and then the whole size of each split dimension that
/// is dynamic.
void Partitioner::addArguments() {
  SmallVector<Value> arguments(body.getArguments());
  SmallVector<BlockArgument> locals =
      llvm::map_to_vector(arguments, [&](Value x) {
        return body.addArgument(x.getType(), x.getLoc());
      });
  for (auto [argument, local] : llvm::zip(arguments, locals)) {
    Part part = {local};
    for (auto [i, axes] :
         llvm::enumerate(boundary.emplace_back(getLayout(argument)))) {
      auto dimension = static_cast<int64_t>(i);
      bool isPassed =
          !axes.empty() && cast<ShapedType>(local.getType()).isDynamicDim(i);
      part.spans.push_back(b.split(
          isPassed ? b.size(body.addArgument(b.getIndexType(), local.getLoc()))
                   : b.dim(local, dimension),
          axes));
    }
    if (!part.spans.empty())
      local.setType(b.getLocalType(local.getType(), part.spans));
    set(argument, part);
  }
}

void Partitioner::visit(Operation *op) {
  b.setLoc(op->getLoc());
  b.subject = op->getName();
  if (auto annotation = dyn_cast<shard::ShardOp>(op))
    return set(annotation, getIn(annotation.getSrc(), getLayout(annotation)));
  if (auto dim = dyn_cast<tensor::DimOp>(op);
      dim && static_cast<size_t>(dim.getConstantIndex().value_or(-1)) <
                 get(dim.getSource()).spans.size())
    return set(
        dim,
        {b.toIndices(get(dim.getSource()).spans[*dim.getConstantIndex()].size)
             .front()});

  SmallVector<Layout> layouts;
  for (Value operand : op->getOperands())
    layouts.push_back(get(operand).getLayout());
  for (Value result : op->getResults())
    layouts.push_back(isUniform(result) ? Layout() : getLayout(result));
  if (LoopNest nest = getLoopNest(op);
      !nest.loops.empty() && isSplit(assignAxes(nest, layouts))) {
    for (auto [result, part] :
         llvm::zip(op->getResults(), Cut(b, *this, op, layouts).build()))
      set(result, part);
    return;
  }
  IRMapping mapping = mapCaptures(op);
  for (Value operand : op->getOperands())
    mapping.map(operand, getWhole(operand, op));
  for (auto [result, local] :
       llvm::zip(op->getResults(), b.clone(*op, mapping)->getResults()))
    set(result, b.whole(local));
}

/// A result is whole unless it is annotated or in place. The whole sizes follow
/// as for arguments.
void Partitioner::buildReturn(func::ReturnOp op) {
  b.setLoc(op.getLoc());
  SmallVector<Value> locals, sizes;
  for (auto [number, result] : llvm::enumerate(op.getOperands())) {
    Value declaring = findInPlaceArgument(function, number);
    if (!declaring && result.getDefiningOp<shard::ShardOp>())
      declaring = result;
    Layout layout =
        declaring ? getLayout(declaring) : Layout(get(result).spans.size());
    boundary.push_back(layout);
    if (layout.empty()) {
      locals.push_back(get(result).local);
      continue;
    }
    Part part = getIn(result, layout);
    auto type = cast<RankedTensorType>(result.getType());
    Type localType = b.getLocalType(type, part.spans);
    for (auto [i, span] : llvm::enumerate(part.spans))
      if (span.isSplit() && type.isDynamicDim(i)) {
        localType = resize(localType, i, ShapedType::kDynamic);
        sizes.push_back(b.toIndices(span.size).front());
      }
    locals.push_back(b.createOrFold<tensor::CastOp>(localType, part.local));
  }
  llvm::append_range(locals, sizes);
  op->setOperands(locals);
}

LogicalResult Partitioner::run(ArrayRef<Operation *> ops) {
  if (failed(readAnnotations()))
    return failure();
  for (Operation *op : ops)
    spreadHints(op, /*forward=*/true);
  for (Operation *op : llvm::reverse(ops))
    spreadHints(op, /*forward=*/false);
  addArguments();
  for (Operation *op : ops) {
    if (auto step = dyn_cast<EmbeddingAdagradOp>(op);
        step && step.getState().getType().getRank() == 1 &&
        get(step.getTable()).spans[1].isSplit())
      return step.emitOpError("has a row-wise state, which needs whole rows, "
                              "but its table is split by "
                              "columns; split the table by rows, or give it a "
                              "state of its own shape");
    visit(op);
  }
  buildReturn(cast<func::ReturnOp>(body.getTerminator()));

  ShardedInterface interface = {function.getFunctionType(),
                                b.grid.getShape().vec()};
  for (const Layout &layout : boundary) {
    std::vector<std::vector<int>> &dimensions = interface.splits.emplace_back();
    for (const Axes &axes : layout)
      dimensions.emplace_back(axes.begin(), axes.end());
  }
  marks::kSharded.set(function, interface);
  return success();
}

/// The one grid that `function` names, which may be none.
static FailureOr<shard::GridOp> findGrid(func::FuncOp function) {
  shard::GridOp grid;
  WalkResult walk = function.walk([&](Operation *op) -> WalkResult {
    shard::GridOp named = getGridOf(op);
    if (named && grid && named != grid)
      return op->emitOpError("requires the function's one grid, @")
             << grid.getSymName();
    grid = named ? named : grid;
    return success();
  });
  if (walk.wasInterrupted() || (grid && failed(verifyGrid(grid))))
    return failure();
  return grid;
}

static LogicalResult partition(func::FuncOp function, shard::GridOp grid) {
  if (!function.getBody().hasOneBlock() ||
      !function.symbolKnownUseEmpty(function->getParentOp()))
    return function.emitOpError("is sharded, so it requires one block and no "
                                "callers; run --inline first");
  Block &body = function.front();
  function.walk([&](shard::ShardOp annotation) {
    if (annotation->getBlock() == &body)
      return;
    annotation.replaceAllUsesWith(annotation.getSrc());
    annotation.erase();
  });
  SmallVector<Operation *> ops(
      llvm::make_pointer_range(body.without_terminator()));
  SmallVector<DictionaryAttr> attributes;
  function.getAllArgAttrs(attributes);
  unsigned arguments = body.getNumArguments();
  if (failed(verifyInPlaceArguments(function)) ||
      failed(Partitioner(function, grid).run(ops)))
    return failure();

  for (Operation *op : llvm::reverse(ops))
    op->erase();
  body.eraseArguments(0, arguments);
  function.walk([](shard::ShardingOp sharding) {
    if (sharding.use_empty())
      sharding.erase();
  });
  function.setType(FunctionType::get(function.getContext(),
                                     body.getArgumentTypes(),
                                     body.getTerminator()->getOperandTypes()));
  attributes.resize(body.getNumArguments(),
                    DictionaryAttr::get(function.getContext()));
  function.setAllArgAttrs(attributes);
  function.removeResAttrsAttr();
  return success();
}

namespace {
struct Partition : pluck::impl::PartitionPassBase<Partition> {
  void runOnOperation() final {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      FailureOr<shard::GridOp> grid = findGrid(function);
      if (failed(grid) || (*grid && !marks::kSharded.isOn(function) &&
                           failed(partition(function, *grid))))
        return signalPassFailure();
    }
  }
};
} // namespace
