//===- Memory.cpp - What LLVM is told about buffers -----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Memref descriptors and OpenMP's outlining both hide that buffers are
// distinct, and without that LLVM hoists no load. Upstream's lowering keeps
// only an access's location, so its alias scopes travel there.
//
//===----------------------------------------------------------------------===//

#include "Builder/Builder.h"
#include "Target/CPU/CPU.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/OpenMP/OpenMPDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using pluck::kernels::Int;

/// The memref that `op` loads from or stores to, or null.
static Value getAccessed(Operation *op) {
  if (auto load = dyn_cast<memref::LoadOp>(op))
    return load.getMemRef();
  if (auto store = dyn_cast<memref::StoreOp>(op))
    return store.getMemRef();
  return nullptr;
}

/// The argument, constant or scratch that `memref` lies in. Null if control
/// flow chooses it.
static Value findBuffer(Value memref) {
  Operation *op = memref.getDefiningOp();
  if (!op)
    return isa<func::FuncOp>(memref.getParentBlock()->getParentOp()) ? memref
                                                                     : nullptr;
  // A batch loads its member's buffers from lists.
  if (isa<memref::AllocaOp, memref::GetGlobalOp, memref::LoadOp,
          memref::ViewOp>(op))
    return memref;
  auto view = dyn_cast<ViewLikeOpInterface>(op);
  return view ? findBuffer(view.getViewSource()) : nullptr;
}

/// Views of the workspace may share memory, but not while one op of the
/// function uses both.
static void markNest(Operation &nest) {
  llvm::MapVector<Value, Attribute> scopes;
  auto domain = LLVM::AliasScopeDomainAttr::get(nest.getContext());
  SmallVector<std::pair<Operation *, Value>> accesses;
  nest.walk([&](Operation *op) {
    if (Value buffer =
            getAccessed(op) ? findBuffer(getAccessed(op)) : nullptr) {
      accesses.emplace_back(op, buffer);
      scopes.try_emplace(buffer, LLVM::AliasScopeAttr::get(domain));
    }
  });
  for (auto [op, buffer] : accesses) {
    SmallVector<Attribute> ownFirst = {scopes[buffer]};
    llvm::copy_if(llvm::make_second_range(scopes), std::back_inserter(ownFirst),
                  [&](Attribute scope) { return scope != scopes[buffer]; });
    op->setLoc(FusedLoc::get(op->getLoc(),
                             ArrayAttr::get(op->getContext(), ownFirst),
                             op->getContext()));
  }
}

void pluck::markDistinctBuffers(ModuleOp module) {
  for (auto function : module.getOps<func::FuncOp>())
    for (Operation &nest : function.getOps())
      if (nest.getNumRegions() > 0)
        markNest(nest);
}

void pluck::attachAliasScopes(ModuleOp module) {
  Builder builder(module);
  module.walk([&](LLVM::AliasAnalysisOpInterface access) {
    auto marked = dyn_cast<FusedLocWith<ArrayAttr>>(access.getLoc());
    if (!marked || marked.getMetadata().size() < 2 ||
        !isa<LLVM::AliasScopeAttr>(marked.getMetadata()[0]))
      return;
    ArrayRef<Attribute> scopes = marked.getMetadata().getValue();
    access.setAliasScopes(builder.getArrayAttr(scopes.front()));
    access.setNoAliasScopes(builder.getArrayAttr(scopes.drop_front()));
  });
}

/// The work is taken from the buffers that the threads divide among them, which
/// for a product are all. Loops that carry values, as in a selection or a bag,
/// make it several times as much.
void pluck::keepSmallWorkSerial(ModuleOp module) {
  module.walk([&](omp::LoopNestOp nest) {
    auto parallel = nest->getParentOfType<omp::ParallelOp>();
    int64_t leastElements = 1 << 15;
    SetVector<Value> buffers;
    bool isProduct = false;
    nest.walk([&](func::CallOp call) {
      isProduct |= call.getCallee().starts_with(kMultiplyFunction);
    });
    nest.walk([&](Operation *op) {
      if (isa<scf::WhileOp>(op) ||
          (isa<scf::ForOp>(op) && op->getNumResults() > 0))
        leastElements = 1 << 11;
      Value memref = getAccessed(op);
      if (memref &&
          !parallel->isAncestor(memref.getParentBlock()->getParentOp()) &&
          (isProduct || isa<memref::StoreOp>(op) ||
           llvm::is_contained(op->getOperands(), nest.getIVs().front())))
        buffers.insert(memref);
    });
    kernels::Builder b(parallel.getLoc(), parallel);
    Int elements = b.i64(0);
    for (Value buffer : buffers) {
      Int count = b.i64(1);
      for (int64_t i = 0; i < cast<MemRefType>(buffer.getType()).getRank(); ++i)
        count *= Int(b, b.createOrFold<memref::DimOp>(buffer, i)).to(64);
      elements += count;
    }
    Int steps = b.i64(1);
    for (Value bound : nest.getLoopUpperBounds())
      steps *= Int(b, bound).to(64);
    kernels::Pred isLarge = elements >= leastElements;
    parallel.getIfExprMutable().assign((isLarge & (steps > 1)).get());
    // The region ends with its one loop, and waits there.
    parallel.walk([](omp::WsloopOp loop) { loop.setNowait(true); });
  });
}
