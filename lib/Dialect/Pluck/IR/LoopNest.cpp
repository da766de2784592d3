//===- LoopNest.cpp - The dimensions that an op can be cut along ----------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/IR/LoopNest.h"

#include "Dialect/Pluck/IR/AttentionOperands.h"
#include "Dialect/Pluck/IR/OperatorSupport.h"
#include "Dialect/Pluck/IR/PublicOps.h"

using namespace mlir;
using namespace mlir::pluck;

namespace {
using Access = LoopNest::Access;

struct NestBuilder : LoopNest {
  explicit NestBuilder(OperatorInterface op) : op(op) {
    for (Type type :
         llvm::concat<Type>(SmallVector<Type>(op->getOperandTypes()),
                            SmallVector<Type>(op->getResultTypes())))
      tensors.emplace_back(
          isa<ShapedType>(type) ? cast<ShapedType>(type).getRank() : 0);
  }

  Access add(Kind kind, const Extent &extent) {
    loops.push_back({kind, extent});
    return static_cast<int>(loops.size()) - 1;
  }
  SmallVector<Access> addDimensions(Kind kind, Value tensor) {
    return llvm::map_to_vector(getExtents(tensor, ""), [&](const Extent &size) {
      return add(kind, size);
    });
  }
  /// Loops over the two dimensions of the first result.
  SmallVector<Access> addMatrix(Kind rows, Kind columns) {
    ShapeRules rules = op.getShapeRules();
    return {add(rows, rules.results[0][0]), add(columns, rules.results[0][1])};
  }
  /// Sets the leading dimensions of an operand, which may be absent.
  void read(const MutableOperandRange &operand, ArrayRef<Access> accesses) {
    if (!operand.empty())
      llvm::copy(accesses, tensors[operand[0].getOperandNumber()].begin());
  }
  void write(unsigned result, ArrayRef<Access> accesses) {
    if (result < op->getNumResults())
      llvm::copy(accesses, tensors[op->getNumOperands() + result].begin());
  }

  void describe(TopKOp topK) {
    SmallVector<Access> dims = addDimensions(Independent, topK.getScores());
    loops[topK.getAxis()].kind = Selection;
    read(topK.getScoresMutable(), dims);
    read(topK.getStartsMutable(), ArrayRef(dims).drop_back());
    read(topK.getLengthsMutable(), ArrayRef(dims).drop_back());
    dims[topK.getAxis()] = {};
    write(0, dims);
    write(1, dims);
  }
  void describe(SampleOp sample) {
    Access rows = add(Independent, Extent::ofDim(sample.getLogits(), 0, ""));
    for (SmallVector<Access> &tensor : tensors)
      tensor.front() = rows;
  }

  void describe(EmbeddingLookupOp lookup) {
    SmallVector<Access> dims = addDimensions(Independent, lookup.getIds());
    read(lookup.getIdsMutable(), dims);
    dims.push_back(add(Independent, Extent::ofDim(lookup.getTable(), 1, "")));
    write(0, dims);
    read(lookup.getTableMutable(),
         {add(Rows, Extent::ofDim(lookup.getTable(), 0, "")), dims.back()});
  }
  void describe(EmbeddingLookupGradOp gradient) {
    SmallVector<Access> table = addMatrix(Rows, Independent);
    write(0, table);
    SmallVector<Access> dims = addDimensions(
        gradient.getScaleGradByFreq() ? Whole : Sum, gradient.getIds());
    read(gradient.getIdsMutable(), dims);
    dims.push_back(table[1]);
    read(gradient.getGradMutable(), dims);
  }
  void describe(EmbeddingUpdateOp update) {
    SmallVector<Access> table = addMatrix(Rows, Independent);
    write(0, table);
    read(update.getTableMutable(), table);
    SmallVector<Access> values(update.getIds().getType().getRank());
    values.push_back(table[1]);
    read(update.getValuesMutable(), values);
  }
  /// A row-wise state needs all columns.
  void describe(EmbeddingAdagradOp step) {
    int64_t rank = step.getState().getType().getRank();
    SmallVector<Access> table =
        addMatrix(Rows, rank == 1 ? Whole : Independent);
    write(0, table);
    read(step.getTableMutable(), table);
    write(1, ArrayRef(table).take_front(rank));
    read(step.getStateMutable(), ArrayRef(table).take_front(rank));
    SmallVector<Access> grad(step.getIds().getType().getRank());
    grad.push_back(table[1]);
    read(step.getGradMutable(), grad);
  }

  /// An op whose result's columns each follow from that column of `operand`.
  Access describeColumns(OpOperand &operand) {
    SmallVector<Access> dims = addMatrix(Whole, Independent);
    write(0, dims);
    read(operand, {{}, dims[1]});
    return dims[1];
  }
  void describe(EmbeddingBagOp bag) { describeColumns(bag.getTableMutable()); }
  void describe(MoECombineGradOp gradient) {
    describeColumns(gradient.getGradMutable());
  }
  void describe(EmbeddingBagGradOp gradient) {
    read(gradient.getTableMutable(),
         {{}, describeColumns(gradient.getGradMutable())});
  }
  void describe(MoECombineOp combine) {
    Access columns = describeColumns(combine.getRowsMutable());
    loops[0].kind = Independent;
    read(combine.getSlotsMutable(), Access(0));
    read(combine.getWeightsMutable(), Access(0));
    write(0, {0, columns});
  }
  void describe(MoECombineWeightsGradOp gradient) {
    Access tokens = addMatrix(Independent, Whole).front();
    read(gradient.getGradMutable(), tokens);
    read(gradient.getSlotsMutable(), tokens);
    write(0, tokens);
  }
  void describe(MoEGateOp gate) {
    SmallVector<Access> tokens = addDimensions(Independent, gate.getLogits());
    loops.back().kind = Whole;
    tokens.pop_back();
    read(gate.getLogitsMutable(), tokens);
    write(0, tokens);
    write(1, tokens);
  }
  void describe(SelectedAttentionOp attention) { describeAttention(attention); }
  void describe(SparseAttentionOp attention) { describeAttention(attention); }
  void describe(SparseAttentionGradOp gradient) { describeAttention(gradient); }

  template <typename OpTy>
  void describeAttention(OpTy attention) {
    auto operands = AttentionOperands::of(attention);
    // The gradient of a pool is a sum over the batches.
    bool sumsBatches =
        std::is_same_v<OpTy, SparseAttentionGradOp> && operands.sharesKeys();
    // Only the run can tell whether all heads share one list.
    bool mayShareList =
        operands.hasLists() &&
        cast<ShapedType>(operands.columns.getType()).isDynamicDim(1);
    Access batch = add(
        sumsBatches ? Whole : Independent,
        Extent::ofDim(operands.sharesKeys() ? operands.q : operands.k, 0, ""));
    Access keyHeads = add(mayShareList ? Whole : Independent,
                          Extent::ofDim(operands.k, 1, ""));
    Access heads(keyHeads.loop, /*isGrouped=*/true);
    groupedExtent = Extent::ofDim(operands.q, 1, "");
    Access keys[] = {operands.sharesKeys() ? Access() : batch, keyHeads};
    Access pattern[] = {
        operands.sharesPattern(0) && !operands.hasLists() ? Access() : batch,
        operands.sharesPattern(1) ? Access() : heads};
    read(attention.getQMutable(), {batch, heads});
    read(attention.getKMutable(), keys);
    read(attention.getVMutable(), keys);
    read(attention.getSinksMutable(), heads);
    if constexpr (std::is_same_v<OpTy, SelectedAttentionOp>) {
      read(attention.getIndicesMutable(), pattern);
    } else {
      read(attention.getOffsetsMutable(), pattern);
      read(attention.getColumnsMutable(), pattern);
      read(attention.getKeyPaddingMaskMutable(), batch);
    }
    write(0, {batch, heads});
    if constexpr (std::is_same_v<OpTy, SparseAttentionGradOp>) {
      read(attention.getOutMutable(), {batch, heads});
      read(attention.getLseMutable(), {batch, heads});
      read(attention.getDOutMutable(), {batch, heads});
      read(attention.getLseGradMutable(), {batch, heads});
      write(1, keys);
      write(2, keys);
    } else {
      write(1, {batch, heads});
    }
  }

  OperatorInterface op;
};
} // namespace

LoopNest LoopNest::of(OperatorInterface op) {
  NestBuilder nest(op);
  forEachCutOp([&]<typename OpTy>() {
    if (auto typed = dyn_cast<OpTy>(*op))
      nest.describe(typed);
  });
  return static_cast<LoopNest &>(nest);
}
