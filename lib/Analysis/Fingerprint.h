//===- Fingerprint.h - Tells functions that are alike ---------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_ANALYSIS_FINGERPRINT_H
#define PLUCK_LIB_ANALYSIS_FINGERPRINT_H

#include "mlir/IR/SymbolTable.h"

namespace mlir::pluck {

/// A text that two functions share if they differ only in their names and
/// locations, and in symbols that start with those names.
std::string getFingerprint(SymbolOpInterface function);

} // namespace mlir::pluck

#endif // PLUCK_LIB_ANALYSIS_FINGERPRINT_H
