//===- PluckOps.td - All public ops ---------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_PLUCKOPS_TD
#define PLUCK_DIALECT_PLUCK_IR_PLUCKOPS_TD

include "pluck/Dialect/Pluck/IR/AttentionOps.td"
include "pluck/Dialect/Pluck/IR/BagOps.td"
include "pluck/Dialect/Pluck/IR/EmbeddingOps.td"
include "pluck/Dialect/Pluck/IR/MoEOps.td"
include "pluck/Dialect/Pluck/IR/SampleOps.td"
include "pluck/Dialect/Pluck/IR/TopKOps.td"

#endif // PLUCK_DIALECT_PLUCK_IR_PLUCKOPS_TD
