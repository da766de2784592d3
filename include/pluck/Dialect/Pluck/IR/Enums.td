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

def Pluck_BagMode : Pluck_Enum<"BagMode", "sum, mean or max", [
  I32EnumAttrCase<"Sum", 0, "sum">,
  I32EnumAttrCase<"Mean", 1, "mean">,
  I32EnumAttrCase<"Max", 2, "max">]>;

def Pluck_UpdateMode : Pluck_Enum<"UpdateMode", "add or set", [
  I32EnumAttrCase<"Add", 0, "add">,
  I32EnumAttrCase<"Set", 1, "set">]>;

def Pluck_Tail : Pluck_Enum<"Tail", "zero or any", [
  I32EnumAttrCase<"Zero", 0, "zero">,
  I32EnumAttrCase<"Any", 1, "any">]>;

def Pluck_Score : Pluck_Enum<"Score", "softmax, sigmoid or sqrt_softplus", [
  I32EnumAttrCase<"Softmax", 0, "softmax">,
  I32EnumAttrCase<"Sigmoid", 1, "sigmoid">,
  I32EnumAttrCase<"SqrtSoftplus", 2, "sqrt_softplus">]>;

#endif // PLUCK_DIALECT_PLUCK_IR_ENUMS_TD
