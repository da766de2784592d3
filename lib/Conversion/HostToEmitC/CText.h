//===- CText.h - Text that is safe inside C -------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_CONVERSION_HOSTTOEMITC_CTEXT_H
#define PLUCK_LIB_CONVERSION_HOSTTOEMITC_CTEXT_H

#include "mlir/IR/Location.h"

#include <string>

namespace mlir::pluck {

/// `text` as a C string literal, whatever bytes it holds.
std::string quoteForC(StringRef text);

/// `file:line:column`, or a word that says it is unknown.
std::string describeLocation(Location loc);

} // namespace mlir::pluck

#endif // PLUCK_LIB_CONVERSION_HOSTTOEMITC_CTEXT_H
