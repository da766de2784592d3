//===- CText.cpp - Text that is safe inside C -----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/HostToEmitC/CText.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

std::string pluck::quoteForC(StringRef text) {
  std::string literal = "\"";
  llvm::raw_string_ostream os(literal);
  for (char c : text) {
    if (c == '\n' || c == '\t')
      os << (c == '\n' ? "\\n" : "\\t");
    // A question mark could start a trigraph.
    else if (c == '"' || c == '\\' || c == '?')
      os << '\\' << c;
    else if (llvm::isPrint(c))
      os << c;
    else
      os << llvm::format("\\%03o", static_cast<unsigned char>(c));
  }
  return literal + '"';
}

std::string pluck::describeLocation(Location loc) {
  if (auto file = loc->findInstanceOf<FileLineColLoc>())
    return llvm::formatv("{0}:{1}:{2}", file.getFilename().getValue(),
                         file.getLine(), file.getColumn());
  if (auto name = loc->findInstanceOf<NameLoc>())
    return name.getName().str();
  return "<unknown location>";
}
