//===- Combine.cpp - The weighted sum of a token's experts ----------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A token's slots are a bag of one fixed length, whose table is the experts'
// output. So combine and its gradients run the bags' kernels, with their thread
// mapping and shared memory: see Embedding/Segments/SegmentedSum.cpp and
// Embedding/Gradient.cpp.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Embedding/Bags.h"
#include "Kernels/Emitters.h"
#include "pluck/Dialect/Pluck/IR/MoEOps.h"

namespace mlir::pluck::kernels {

template <>
void emit<MoECombineOp>(Host &host, DispatchOp dispatch) {
  emitBags(host, host.getPolicies().moe, "moe_combine", dispatch);
}

template <>
void emit<MoECombineGradOp>(Host &host, DispatchOp dispatch) {
  emitTableGradient(host, dispatch);
}

template <>
void emit<MoECombineWeightsGradOp>(Host &host, DispatchOp) {
  emitWeightsGradient(host);
}

} // namespace mlir::pluck::kernels
