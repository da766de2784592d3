//===- Fingerprint.cpp - Tells functions that are alike -------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Fingerprint.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

std::string pluck::getFingerprint(SymbolOpInterface function) {
  std::string text;
  llvm::raw_string_ostream os(text);
  function->print(
      os,
      OpPrintingFlags().printGenericOpForm().useLocalScope().enableDebugInfo(
          false));
  for (const std::string &own : {("sym_name = \"" + function.getName()).str(),
                                 ("@" + function.getName() + "_").str()})
    text = llvm::join(llvm::to_vector(llvm::split(text, own)), "$");
  return text;
}
