//===- Enums.td - The keywords of clauses ---------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_ENUMS_TD
#define PLUCK_DIALECT_PLUCK_IR_ENUMS_TD

include "mlir/IR/EnumAttr.td"

class Pluck_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::mlir::pluck";
}

// Bytecode holds the numbers, so they never change.

def Pluck_Ties : Pluck_Enum<"Ties", "first or last", [
  I32EnumAttrCase<"First", 0, "first">,
  I32EnumAttrCase<"Last", 1, "last">]>;

def Pluck_Order : Pluck_Enum<"Order", "value, index or any", [
  I32EnumAttrCase<"Value", 0, "value">,
  I32EnumAttrCase<"Index", 1, "index">,
  I32EnumAttrCase<"Any", 2, "any">]>;

def Pluck_IdxType : Pluck_Enum<"IdxType", "gather or scatter", [
  I32EnumAttrCase<"Gather", 0, "gather">,
  I32EnumAttrCase<"Scatter", 1, "scatter">]>;

#endif // PLUCK_DIALECT_PLUCK_IR_ENUMS_TD
