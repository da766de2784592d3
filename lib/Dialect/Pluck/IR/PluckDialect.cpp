//===- PluckDialect.cpp - The Pluck dialect -------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "pluck/Dialect/Pluck/IR/PluckDialect.h"

using namespace mlir;
using namespace mlir::pluck;

#include "pluck/Dialect/Pluck/IR/PluckDialect.cpp.inc"

void PluckDialect::initialize() { registerHostOps(); }
