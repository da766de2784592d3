//===- TableOps.cpp - The ops on embedding tables -------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/IR/Internal/TableOps.h"
#include "Dialect/Pluck/IR/Internal/Elements.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::pluck {

bool isTableOp(Operation *op) {
  auto dispatch = dyn_cast<DispatchOp>(op);
  StringRef name = dispatch ? dispatch.getKind() : op->getName().getStringRef();
  return name.starts_with("pluck.embedding_");
}

BagOperands getBagOperands(DispatchOp dispatch) {
  BagOperands found;
  auto read = [&]<typename OpTy>() {
    if (dispatch.computes<OpTy>())
      found = BagOperands::of(dispatch.getAs<OpTy>());
  };
  forEachTableOp(read);
  read.operator()<MoECombineOp>();
  read.operator()<MoECombineGradOp>();
  read.operator()<MoECombineWeightsGradOp>();
  if (dispatch.countUpdated() > 0)
    found.table = dispatch.getOutputs()[0];
  if (found.update.state)
    found.update.state = dispatch.getOutputs()[1];
  return found;
}

Operation *findSoleGather(Value tensor) {
  auto reads = [](Operation *user) {
    auto dim = dyn_cast<tensor::DimOp>(user);
    return !dim || !dim.getConstantIndex();
  };
  Operation *op = tensor.getDefiningOp();
  if (!op || llvm::count_if(tensor.getUsers(), reads) != 1)
    return nullptr;
  if (auto view = dyn_cast<ViewOp>(op);
      view ? view.getStrides().empty() : isa<tensor::CastOp>(op))
    return findSoleGather(op->getOperand(0));
  return isa<EmbeddingBagOp, EmbeddingLookupOp>(op) ? op : nullptr;
}

SmallVector<OpOperand *> findOutsideUses(Operation *op) {
  SmallVector<OpOperand *> uses;
  op->walk([&](Operation *inner) {
    for (OpOperand &use : inner->getOpOperands())
      if (!op->isAncestor(use.get().getParentBlock()->getParentOp()))
        uses.push_back(&use);
  });
  return uses;
}

template <typename... Handles>
static void append(BatchKey &key, Handles... handles) {
  (key.push_back(reinterpret_cast<uintptr_t>(handles.getAsOpaquePointer())),
   ...);
}

/// What a kernel cannot choose for each member at run time.
static BatchKey getTableKey(DispatchOp dispatch) {
  BagOperands op = getBagOperands(dispatch);
  Value state = op.update.state;
  BatchKey key = {op.mode == BagMode::Max, op.offsets != nullptr,
                  state && cast<ShapedType>(state.getType()).getRank() == 1};
  append(key, dispatch.getKindAttr());
  for (Value output : dispatch.getOutputs())
    append(key, getElementTypeOrSelf(output));
  if (dispatch.computes<EmbeddingRenormOp>())
    append(key, dispatch.getClauses());
  if (dispatch.computes<EmbeddingUpdateOp>())
    append(key, dispatch.getAs<EmbeddingUpdateOp>().getModeAttr());
  return key;
}

/// The ops in order, with the sizes and the values from outside left open.
static BatchKey getElementKey(linalg::GenericOp op) {
  BatchKey key;
  DenseMap<Value, uintptr_t> numbers;
  auto define = [&](ValueRange values) {
    for (Value value : values)
      numbers.try_emplace(value, numbers.size() + 1);
  };
  bool areDense = true;
  op->walk<WalkOrder::PreOrder>([&](Operation *inner) {
    NamedAttrList attributes(inner->getAttrDictionary());
    key.push_back(attributes.erase(marks::kFaultSite.name) != nullptr);
    append(key, inner->getName(), attributes.getDictionary(op.getContext()));
    for (Value operand : inner->getOperands()) {
      auto memref = dyn_cast<MemRefType>(operand.getType());
      areDense &= !memref || memref.getLayout().isIdentity();
      key.push_back(memref ? memref.getRank() : numbers.lookup(operand));
      append(key, getElementTypeOrSelf(operand));
    }
    for (Type type : inner->getResultTypes())
      append(key, type);
    define(inner->getResults());
  });
  return areDense ? key : BatchKey();
}

BatchKey getBatchKey(Operation *op) {
  auto filler = dyn_cast<DestinationStyleOpInterface>(op);
  if (!filler || !filler.hasPureBufferSemantics())
    return {};
  if (isTableOp(op))
    return getTableKey(cast<DispatchOp>(op));
  if (marks::kElements.isOn(op) && !hasReduction(cast<linalg::GenericOp>(op)))
    return getElementKey(cast<linalg::GenericOp>(op));
  return {};
}

} // namespace mlir::pluck
