//===- ReductionPlan.cpp - How an element op's reductions are spread ------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A thread gets up to 32 terms of a row, so a short row has part of a warp and
// a long one a block. A block copies the tensors that it reads along the rows
// to shared memory, as many as are sure to fit. This is arithmetic on sizes,
// with no kernel of its own.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Elements/ReductionPlan.h"
#include "Dialect/Pluck/IR/Internal/Elements.h"
#include "Dialect/Pluck/IR/Internal/Marks.h"

namespace mlir::pluck::kernels {

/// The longest row that one block takes, and the chunks of a longer one.
static constexpr int64_t kLongestWhole = 16384, kChunkTerms = 8192;
/// Every block reads all partial results of its row.
static constexpr int64_t kMostParts = 1024;

/// A host value that the number of terms never passes, or null.
static Value findMostTerms(scf::ForOp loop) {
  SmallVector<Value> bounds = {loop.getUpperBound()};
  if (auto least = loop.getUpperBound().getDefiningOp<arith::MinSIOp>())
    llvm::append_range(bounds, least->getOperands());
  for (Value bound : bounds)
    if (!loop->getParentOp()->isAncestor(
            bound.getParentRegion()->getParentOp()))
      return bound;
  return nullptr;
}

SmallVector<scf::ForOp> findSharedLoops(linalg::GenericOp op) {
  SmallVector<scf::ForOp> loops(op.getBody()->getOps<scf::ForOp>());
  DenseSet<Operation *> varying;
  if (marks::kRows.isOn(op)) {
    if (op.getNumLoops() == 0)
      return {};
    varying = findDependents(op, op.getNumLoops() - 1);
  }
  auto isShared = [&](scf::ForOp loop) {
    return isAnyOrderReduction(loop) && findMostTerms(loop) &&
           findMostTerms(loop) == findMostTerms(loops.front()) &&
           !varying.contains(loop);
  };
  return llvm::all_of(loops, isShared) ? loops : SmallVector<scf::ForOp>();
}

ReductionPlan::ReductionPlan(Host &host, linalg::GenericOp op,
                             ArrayRef<scf::ForOp> loops)
    : op(op), loops(loops), result(op.getOutputs().front()),
      writesRows(marks::kRows.isOn(op)), rank(op.getNumLoops() - writesRows),
      rows(host.product(result, 0, rank)),
      terms(writesRows ? host.dim(result, rank)
                       : max(Int(host, findMostTerms(loops.front())), 0)),
      sharedBytes(host.i64(0)) {
  if (writesRows)
    rows = select(terms == 0, 0, rows);
  chooseTeams(host);
  if (marks::kReduction.get(loops.front()) == true)
    chooseStreams(host);
  for (scf::ForOp loop : loops)
    partials.push_back(host.scratch(getStorageType(loop.getType(0)),
                                    select(chunks > 1, rows * parts, 0)));
}

/// Only the sizes count here, so that fusion does not change an order of sums.
void ReductionPlan::chooseTeams(Host &host) {
  const ElementsPolicy &policy = host.getPolicies().elements;
  chunk = max(select(terms <= kLongestWhole, terms, kChunkTerms), 1);
  // Few rows get more threads, until each scheduler has a warp.
  Int spare = policy.multiprocessors * 4 * kWarpSize / max(rows, 1);
  team = ceilPowerOfTwo(
      clamp(max(ceilDiv(chunk, policy.threadTerms), min(spare, chunk / 4)), 1,
            kMostTeam));
  // Where neighbouring rows are neighbours in memory, so are their threads.
  if (marks::kReduction.get(loops.front()) == false) {
    Pred areMany = rows >= kWarpSize;
    Int wanted = max(terms / (8 * spare + 1), max(roughSqrt(terms), 64));
    chunk = select(areMany, min(wanted, 1 << 30), chunk);
    team = select(areMany, 1, team);
  }
  threads = select(team > kWarpSize, team, policy.threads);
  chunks = max(ceilDiv(terms, chunk), 1);
  parts = min(chunks, kMostParts);
}

void ReductionPlan::chooseStreams(Host &host) {
  const ElementsPolicy &policy = host.getPolicies().elements;
  // A bound for any call, with the gaps of the shortest rows.
  Int inBlock = threads / team;
  int64_t most =
      std::max<int64_t>(kLongestWhole, policy.threads * policy.threadTerms);
  most = (inBlock * chunk).known().value_or(most);
  int64_t left = host.getChip().maxSharedBytes - 1024;
  auto addStream = [&](Value memref, const Pred &isDense) {
    int64_t bytes = getStoredBytes(memref);
    int64_t needed = most * bytes + (policy.threads + 2) * kSharedUnit;
    if (needed > left)
      return false;
    left -= needed;
    Int gap = select((inBlock > 1) & (team * bytes < 128),
                     max(team * bytes, kSharedUnit), 0);
    streams.push_back(
        {memref,
         RowPitch(host, memref, static_cast<int>(bytes), chunk, gap),
         sharedBytes,
         isDense,
         {}});
    sharedBytes += streams.back().pitch.getBytes(inBlock);
    return true;
  };
  auto addLoad = [&](memref::LoadOp load, std::optional<Pred> isDense) {
    auto *found = llvm::find_if(streams, [&](const Stream &stream) {
      return stream.memref == load.getMemRef();
    });
    // Two ways to read one tensor agree only if both name the same places.
    if (isDense && found != streams.end()) {
      if (matchOwnIndices(op, rank, load.getIndices().drop_back()) ==
          matchOwnIndices(op, rank, found->loads[0].getIndices().drop_back()))
        found->loads.push_back(load);
    } else if (isDense && addStream(load.getMemRef(), *isDense)) {
      streams.back().loads.push_back(load);
    }
  };

  for (scf::ForOp loop : loops)
    if (loop.getUpperBound() == findMostTerms(loop))
      for (auto load : loop.getOps<memref::LoadOp>())
        addLoad(load, readsInOrder(host, op, rank, load, loop.getInductionVar(),
                                   terms));
  if (!writesRows)
    return;
  for (auto index : op.getBody()->getOps<linalg::IndexOp>())
    if (static_cast<int64_t>(index.getDim()) == rank)
      for (auto load : op.getBody()->getOps<memref::LoadOp>())
        addLoad(load, readsInOrder(host, op, rank, load, index, terms));

  Type stored = getStorageType(getElementTypeOrSelf(result));
  for (auto [i, stream] : llvm::enumerate(streams))
    if (getStorageType(getElementTypeOrSelf(stream.memref)) == stored)
      collector = static_cast<int>(i);
  if (collector < 0 && addStream(result, host.boolean(true)))
    collector = static_cast<int>(streams.size()) - 1;
}

} // namespace mlir::pluck::kernels
