//===- Syntax.h - PTX as it is written ------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_SIMULATOR_PTX_SYNTAX_H
#define PLUCK_LIB_SIMULATOR_PTX_SYNTAX_H

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace ptxsim {

enum class Space : uint8_t { Register, Generic, Global, Shared, Local, Param };

/// The type in an opcode or a declaration.
struct Type {
  enum Kind : uint8_t { None, Pred, Bits, Unsigned, Signed, Float, BFloat };
  Kind kind = None;
  /// Of one element.
  uint8_t bits = 0;
  /// 2 for `f16x2` and its kin.
  uint8_t lanes = 1;

  /// `None` if the word is not a type.
  static Type parse(std::string_view word);
  bool isFloat() const { return kind == Float || kind == BFloat; }
  int getBytes() const { return bits * lanes / 8; }
};

/// A name or a number.
struct Term {
  /// Empty for a number.
  std::string name;
  /// The number, or what is added to the name. A float has its bits here.
  int64_t number = 0;
  /// 32 or 64 for a float.
  int floatBits = 0;
  bool isNegated = false;
};

struct Operand {
  /// Several for `{a, b}`, `(a, b)`, `[a, {b}]` and `a|b`.
  std::vector<Term> terms;
  /// Written in square brackets, or in parentheses.
  bool isAddress = false;
  bool isList = false;
};

struct Declaration {
  std::string name;
  Space space = Space::Register;
  Type type;
  size_t alignment = 1;
  size_t bytes = 0;
  /// For `%r<8>`.
  bool isFamily = false;
  /// For `name[]` without a value.
  bool isUnsized = false;
  std::vector<Term> initial;
};

struct Operation {
  Term guard;
  std::string opcode;
  std::vector<Operand> operands;
  int line = 0;
};

struct Label {
  std::string name;
};

struct Scope;
using Statement = std::variant<Operation, Declaration, Label, Scope>;

struct Scope {
  std::vector<Statement> statements;
};

struct Function {
  std::string name;
  bool isKernel = false;
  std::vector<Declaration> parameters;
  std::vector<Declaration> results;
  /// Such as `.maxntid`, with their numbers.
  std::map<std::string, std::vector<unsigned>> directives;
  Scope body;
};

struct Module {
  /// 90 for `sm_90`.
  int target = 0;
  /// Whether it is for that chip alone, as `sm_90a` is.
  bool isSpecific = false;
  std::vector<Declaration> variables;
  /// Those that have a body.
  std::map<std::string, Function> functions;
};

/// Throws an `Error` that names the line, if the text is not PTX.
Module parsePTX(std::string_view text);

} // namespace ptxsim

#endif // PLUCK_LIB_SIMULATOR_PTX_SYNTAX_H
