//===- PluckOps.h - All public ops ----------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_PLUCKOPS_H
#define PLUCK_DIALECT_PLUCK_IR_PLUCKOPS_H

#include "pluck/Dialect/Pluck/IR/AttentionOps.h"
#include "pluck/Dialect/Pluck/IR/BagOps.h"
#include "pluck/Dialect/Pluck/IR/EmbeddingOps.h"
#include "pluck/Dialect/Pluck/IR/MoEOps.h"
#include "pluck/Dialect/Pluck/IR/SampleOps.h"
#include "pluck/Dialect/Pluck/IR/TopKOps.h"

#endif // PLUCK_DIALECT_PLUCK_IR_PLUCKOPS_H
