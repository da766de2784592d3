//===- Cut.cpp - One op, cut along its loops ------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Sharding/Cut.h"

#include "Builder/Rules/IdRule.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::pluck;

Layout pluck::assignAxes(const LoopNest &nest, ArrayRef<Layout> layouts) {
  Layout loops(nest.loops.size());
  DenseSet<shard::GridAxis> taken;
  for (bool tables : {true, false})
    for (auto [accesses, layout] : llvm::zip(nest.tensors, layouts)) {
      bool isTable = !accesses.empty() && accesses[0].loop >= 0 &&
                     nest.loops[accesses[0].loop].kind == LoopNest::Rows;
      for (auto [access, axes] : llvm::zip(accesses, layout)) {
        if (isTable != tables || access.loop < 0 ||
            nest.loops[access.loop].kind == LoopNest::Whole ||
            !loops[access.loop].empty() ||
            llvm::any_of(
                axes,
                [&](shard::GridAxis axis) { return taken.contains(axis); }))
          continue;
        loops[access.loop] = axes;
        taken.insert_range(axes);
      }
    }
  return loops;
}

Layout pluck::projectAxes(const LoopNest &nest, const Layout &loops,
                          unsigned tensor) {
  return llvm::map_to_vector(
      nest.tensors[tensor], [&](LoopNest::Access access) {
        return access.loop < 0 ? Axes() : loops[access.loop];
      });
}

Cut::Cut(PartBuilder &b, PartSource &source, Operation *op,
         ArrayRef<Layout> layouts)
    : b(b), source(source), op(op), nest(getLoopNest(op)),
      wanted(layouts[op->getNumOperands()]) {
  for (auto [loop, axes] : llvm::zip(nest.loops, assignAxes(nest, layouts)))
    loops.push_back(loop.kind == LoopNest::Whole
                        ? Span()
                        : b.split(resolve(loop.extent), axes));
  for (OpOperand &operand : op->getOpOperands()) {
    Part part = source.get(operand.get());
    Spans spans = getSpans(operand.getOperandNumber());
    for (auto [i, span, held] : llvm::enumerate(spans, part.spans)) {
      if (!span.isSplit())
        span = b.split(held.size, {});
      else
        b.requireEqual("dimension " + Twine(i) + " of operand " +
                           Twine(operand.getOperandNumber()),
                       held.size, span.size);
    }
    if (!spans.empty()) {
      part = source.getIn(operand.get(), spans);
      part.local = b.createOrFold<tensor::CastOp>(
          b.getLocalType(operand.get().getType(), spans), part.local);
    }
    operands.push_back(part);
  }
}

Int Cut::resolve(const Extent &extent) {
  if (std::optional<int64_t> size = extent.getStatic())
    return b.i64(*size);
  const Part &part = source.get(extent.source);
  return part.spans.empty() ? b.size(part.local)
                            : part.spans[extent.number].size;
}

Spans Cut::getSpans(unsigned tensor) {
  Spans spans;
  for (LoopNest::Access access : nest.tensors[tensor]) {
    Span &span =
        spans.emplace_back(access.loop < 0 ? Span() : loops[access.loop]);
    if (!access.isGrouped || !span.isSplit())
      continue;
    Int heads =
        resolve(tensor < op->getNumOperands()
                    ? Extent::ofDim(op->getOperand(tensor),
                                    static_cast<int64_t>(spans.size()) - 1, "")
                    : nest.groupedExtent);
    span = {span.axes, heads, span.block * (heads / max(span.size, 1)),
            /*isGrouped=*/true};
  }
  return spans;
}

Axes Cut::getAxes(LoopNest::Kind kind) {
  Axes axes;
  for (auto [loop, span] : llvm::zip(nest.loops, loops))
    if (loop.kind == kind)
      llvm::append_range(axes, span.axes);
  return axes;
}

Operation *Cut::cloneOp(ValueRange locals) {
  IRMapping captures = source.mapCaptures(op);
  Operation *copy = b.clone(*op, captures);
  copy->setOperands(locals);
  for (OpResult result : copy->getResults())
    result.setType(b.getLocalType(
        result.getType(),
        getSpans(op->getNumOperands() + result.getResultNumber())));
  return copy;
}

SmallVector<Part, 0> Cut::getParts(ValueRange results) {
  SmallVector<Part, 0> parts;
  for (auto [i, result] : llvm::enumerate(results)) {
    Part &part =
        parts.emplace_back(Part{result, getSpans(op->getNumOperands() + i)});
    for (auto [dimension, span] : llvm::enumerate(part.spans))
      if (!span.isSplit())
        span = b.split(b.dim(result, static_cast<int64_t>(dimension)), {});
  }
  return parts;
}

/// The op's own rule turns each id into a row of the whole table or -1, and
/// finds the faults. Each device then works on its rows with an offset. Gives
/// nothing if neither the rows nor the ids are split.
template <typename OpTy>
SmallVector<Part, 0> Cut::buildWithIds(OpTy typed) {
  auto clauses = BagOperands::of(typed);
  const Part &ids = operands[typed.getIdsMutable().getOperandNumber()];
  if (getAxes(LoopNest::Rows).empty() &&
      llvm::none_of(ids.spans, std::mem_fn(&Span::isSplit)))
    return {};
  Span table = loops[llvm::find_if(nest.loops,
                                   [](auto &loop) {
                                     return loop.kind == LoopNest::Rows;
                                   }) -
                     nest.loops.begin()];
  kernels::IdRule rule = {
      clauses,
      clauses.offset ? resolve(Extent::ofScalar(clauses.offset, "")) : b.i64(0),
      table.size};
  Value rows = b.make(
      b.getI64Type(), PartBuilder::getBlocks(ids.spans), [&](ArrayRef<Int> at) {
        Int id = b.readIndex(ids.local, at);
        Pred isReal = b.isReal(ids.spans, at);
        return b
            .faultOf(typed, BagOperands::BadId, isReal & rule.isFault(id),
                     select(isReal, rule.getRow(id), -1),
                     b.getPosition(ids.spans, at), id)
            .get();
      });
  OpFoldResult offset = b.toSize(b.getStart(table));
  Value first = operands[0].local;
  if constexpr (std::is_same_v<OpTy, EmbeddingLookupOp>) {
    Part found =
        getParts(OpTy::create(b, first, rows, offset).getResult()).front();
    if (!table.isSplit())
      return {found};
    // All devices but one give zero bits. A sum of floats would lose -0, and
    // change NaNs.
    Type element = getElementTypeOrSelf(first);
    found.local =
        b.map(found.local, b.getIntegerType(element.getIntOrFloatBitWidth()),
              [&](ValueRange x) { return b.toBits(x[0]).get(); });
    found = combine(found, table.axes, shard::ReductionKind::Sum);
    found.local = b.map(found.local, element, [&](ValueRange x) {
      return b.fromBits(UInt(b, x[0]), element);
    });
    return {found};
  } else if constexpr (std::is_same_v<OpTy, EmbeddingLookupGradOp>) {
    Value sums = OpTy::create(
        b, first, rows, b.toSize(table.block),
        EmbeddingClauses{.offset = offset,
                         .scaleGradByFreq = clauses.scaleGradByFreq});
    return {combine(getParts(sums).front(), getAxes(LoopNest::Sum),
                    shard::ReductionKind::Sum)};
  } else if constexpr (std::is_same_v<OpTy, EmbeddingAdagradOp>) {
    OpFoldResult rate = typed.getDynamicRate() ? OpFoldResult(operands[4].local)
                                               : typed.getStaticRateAttr();
    double eps =
        cast<FloatAttr>(cast<Attribute>(clauses.update.eps)).getValueAsDouble();
    return getParts(OpTy::create(b, first, operands[1].local, rows,
                                 operands[3].local, rate, eps, offset)
                        .getResults());
  } else {
    OpFoldResult scale = typed.getDynamicScale()
                             ? OpFoldResult(operands[3].local)
                             : typed.getStaticScaleAttr();
    return getParts(OpTy::create(b, first, rows, operands[2].local,
                                 typed.getMode(), scale, offset)
                        .getResult());
  }
}

SmallVector<Part, 0> Cut::buildOperator() {
  if (!getAxes(LoopNest::Selection).empty())
    return buildSelection(cast<TopKOp>(op));
  SmallVector<Part, 0> byIds;
  llvm::TypeSwitch<Operation *>(op)
      .Case<EmbeddingAdagradOp, EmbeddingLookupGradOp, EmbeddingLookupOp,
            EmbeddingUpdateOp>(
          [&](auto typed) { byIds = buildWithIds(typed); });
  if (!byIds.empty())
    return byIds;

  // In the padding, windows and rows of a pattern are empty, and slots and
  // indices are dropped.
  int64_t harmless =
      isa<MoECombineOp, MoECombineWeightsGradOp, SelectedAttentionOp>(op) ? -1
                                                                          : 0;
  SmallVector<Value> locals = {operands.front().local};
  for (const Part &operand : llvm::drop_begin(operands)) {
    Type element = getElementTypeOrSelf(operand.local);
    bool isIndices =
        element.isSignlessInteger(32) || element.isSignlessInteger(64);
    locals.push_back(
        isIndices
            ? b.fillPadding(operand, b.constant<Int>(element, harmless).get())
            : operand.local);
  }
  // Zeros are no fault in any operand of a row that is only padding.
  if (isa<SampleOp>(op))
    for (auto [local, operand] : llvm::zip(locals, operands))
      if (Type element = getElementTypeOrSelf(local); isa<FloatType>(element))
        local = b.fillPadding(operand, b.real(element, 0).get());
  // What lies in the padding of a mask must not pass for an additive entry.
  auto keepPadding = [&](auto attention) {
    for (OpOperand &mask : attention.getKeyPaddingMaskMutable())
      if (Type element = getElementTypeOrSelf(mask.get());
          isa<FloatType>(element))
        locals[mask.getOperandNumber()] = b.fillPadding(
            operands[mask.getOperandNumber()], b.real(element, 1).get());
  };
  llvm::TypeSwitch<Operation *>(op)
      .Case<SparseAttentionGradOp, SparseAttentionOp>(keepPadding);
  return getParts(cloneOp(locals)->getResults());
}

SmallVector<Part, 0> Cut::build() {
  if (isa<OperatorInterface>(op))
    return buildOperator();
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return buildStructured(structured);
  return getParts(
      cloneOp(llvm::map_to_vector(operands, std::mem_fn(&Part::local)))
          ->getResults());
}
