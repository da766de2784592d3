//===- SegmentedSum.cpp - A segmented sum of gathered rows ----------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Cuts the entries into pieces, takes the workspace, and launches the kernels
// of PieceSum.cpp and Finish.cpp. The cuts depend only on the sizes.
//
// This is arithmetic on sizes, with no kernel of its own.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Embedding/Segments/Pieces.h"

namespace mlir::pluck::kernels {

Pieces::Pieces(Host &host, const Policy &policy, const Segments &segments,
               const Reduction &reduction)
    : host(host), policy(policy), segments(segments), reduction(reduction) {
  RowLayout layout = getSlabLayout(host, reduction.source);
  width = host.dim(reduction.source,
                   cast<MemRefType>(reduction.source.getType()).getRank() - 1);
  // Rows without columns still have their entries checked.
  slabs = max(ceilDiv(width, layout.lanes * layout.laneElements), 1);
  groups = policy.sumThreads / layout.lanes;

  // More warps than the chip holds at once mostly add pieces to merge.
  int64_t wantedBlocks =
      policy.sumWarps * policy.multiprocessors * kWarpSize / policy.sumThreads;
  Int longest = kMostLookups * layout.lanes;
  Batch &batch = host.getBatch();
  Int work = segments.entries * slabs * layout.lanes;
  Int share =
      ceilDiv(segments.entries,
              ceilDiv(wantedBlocks, slabs * batch.countPeers(work)) * groups);
  // Among narrow tables, a wide one gets pieces of about as many bytes.
  if (batch.isShared())
    longest = min(longest,
                  roundUp(kMostLookups * batch.sum(work) /
                                  max(batch.sum(segments.entries * slabs), 1) +
                              1,
                          kWidestBatch));
  if (segments.length) {
    Int length = max(*segments.length, 1);
    strip = max(min(share, longest) / length, 1) * length;
  } else {
    strip = min(
        roundUp(max(share, ceilDiv(policy.sumMinPiece, groups)), kWidestBatch),
        longest);
  }
  chunk = roundUp(min(strip, longest), kWidestBatch);
  count = ceilDiv(segments.entries, groups * strip);
  checkers = min(ceilDiv(segments.checks, 8 * policy.sumThreads), wantedBlocks);

  findings = host.scratch(host.getI32Type(), checkers);
  if (segments.length)
    return;
  statePitch = roundUp(width, layout.laneElements);
  records = host.scratch(host.getI64Type(), max(4 * count, 1));
  states = host.scratch(reduction.getStateType(host),
                        max(2 * count * statePitch, 1));
}

void emitSegmentedSum(Host &host, const Policy &policy, StringRef name,
                      const Segments &segments, const Reduction &reduction) {
  Pieces pieces(host, policy, segments, reduction);
  SmallVector<Value> arrays = {reduction.source};
  DispatchOp fused = reduction.fused;
  if (reduction.kind != Reduction::ArgMax && (!fused || fused.writes(0)))
    arrays.push_back(reduction.result);
  Optimizer *optimizer = reduction.optimizer;
  if (optimizer && optimizer->state && !optimizer->isRowWise())
    arrays.push_back(optimizer->state);
  auto launch = [&] {
    chooseUnit(host, getSlabLayout(host, reduction.source), arrays,
               [&](const RowLayout &layout) {
                 pieces.launchSums(name, layout);
                 pieces.launchFinish(name + "_finish", layout);
               });
  };
  if (optimizer)
    optimizer->sweep(host, pieces.slabs, launch);
  else
    launch();
}

} // namespace mlir::pluck::kernels
