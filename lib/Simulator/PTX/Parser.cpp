//===- Parser.cpp - From PTX text to its syntax ---------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Error.h"
#include "Simulator/PTX/Syntax.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <charconv>

namespace ptxsim {

Type Type::parse(std::string_view word) {
  if (word == "pred")
    return {Pred, 8};
  Type type;
  if (word.ends_with("x2")) {
    type.lanes = 2;
    word.remove_suffix(2);
  }
  for (auto [prefix, kind] : {std::pair<std::string_view, Kind>{"bf", BFloat},
                              {"b", Bits},
                              {"u", Unsigned},
                              {"s", Signed},
                              {"f", Float}})
    for (int bits : {8, 16, 32, 64})
      if (word.starts_with(prefix) &&
          word.substr(prefix.size()) == std::to_string(bits))
        return {kind, static_cast<uint8_t>(bits), type.lanes};
  return {};
}

namespace {
class Parser {
public:
  explicit Parser(std::string_view text) : text(text) { advance(); }

  Module parseModule();

private:
  [[noreturn]] void fail(std::string_view expected) const {
    throw Error(CUDA_ERROR_INVALID_PTX,
                concat("PTX line ", line, ": expected ", expected,
                       ", but found '", token, "'"));
  }
  void skipBlanks();
  void advance();
  std::string take() {
    if (token.empty())
      fail("more text");
    std::string taken(token);
    advance();
    return taken;
  }
  bool accept(std::string_view wanted) {
    bool found = token == wanted;
    if (found)
      advance();
    return found;
  }
  void expect(std::string_view wanted) {
    if (!accept(wanted))
      fail(concat("'", wanted, "'"));
  }
  bool atNumber() const {
    return !token.empty() && std::isdigit(token.front());
  }
  void skipLine() {
    for (int current = line; line == current && !token.empty();)
      advance();
  }

  Term parseNumber();
  Term parseTerm();
  Operand parseOperand();
  void parseInitializer(Declaration &declaration);
  std::vector<Declaration> parseDeclarations(bool allowsSeveral);
  std::vector<Declaration> parseParameters();
  Scope parseScope(int depth);
  void parseFunction(Module &module);

  std::string_view text;
  std::string_view token;
  int line = 1;
};
} // namespace

void Parser::skipBlanks() {
  while (!text.empty()) {
    size_t length = 1;
    if (text.starts_with("//"))
      length = text.find('\n');
    else if (text.starts_with("/*"))
      length = std::min(text.find("*/"), text.size()) + 2;
    else if (!std::isspace(static_cast<unsigned char>(text.front())))
      return;
    length = std::min(length, text.size());
    line += static_cast<int>(std::ranges::count(text.substr(0, length), '\n'));
    text.remove_prefix(length);
  }
}

void Parser::advance() {
  skipBlanks();
  auto inWord = [](unsigned char c) {
    return std::isalnum(c) || c == '_' || c == '$' || c == '%' || c == '.';
  };
  size_t length = 0;
  while (length < text.size() &&
         (inWord(text[length]) || text.substr(length, 2) == "::"))
    length += text[length] == ':' ? 2 : 1;
  if (length == 0 && !text.empty())
    length = text.front() == '"'
                 ? std::min(text.find('"', 1), text.size() - 1) + 1
                 : 1;
  // Directives may be written without blanks between them.
  if (text.starts_with('.'))
    length = std::min(length, text.find('.', 1));
  token = text.substr(0, length);
  text.remove_prefix(length);
}

Term Parser::parseNumber() {
  bool isNegative = accept("-");
  if (!atNumber())
    fail("a number");
  std::string digits = take();
  Term term;
  int form = digits.size() > 2 ? std::tolower(digits[1]) : 0;
  uint64_t bits = 0;
  if (form == 'f' || form == 'd') {
    term.floatBits = form == 'f' ? 32 : 64;
    bits = std::strtoull(digits.c_str() + 2, nullptr, 16);
  } else if (digits.find('.') != std::string::npos) {
    term.floatBits = 64;
    bits = std::bit_cast<uint64_t>(std::strtod(digits.c_str(), nullptr));
  } else {
    bits = form == 'b' ? std::strtoull(digits.c_str() + 2, nullptr, 2)
                       : std::strtoull(digits.c_str(), nullptr, 0);
  }
  if (isNegative)
    bits =
        term.floatBits ? bits ^ uint64_t(1) << (term.floatBits - 1) : 0 - bits;
  term.number = static_cast<int64_t>(bits);
  return term;
}

Term Parser::parseTerm() {
  if (token == "-" || atNumber())
    return parseNumber();
  Term term;
  term.isNegated = accept("!");
  if (token.empty() ||
      std::string_view(",;{}[]()").find(token.front()) != std::string::npos)
    fail("an operand");
  term.name = take();
  if (accept("+") || token == "-")
    term.number = parseNumber().number;
  return term;
}

Operand Parser::parseOperand() {
  Operand operand;
  operand.isAddress = token == "[";
  operand.isList = token == "(";
  const char *closer = accept("[")   ? "]"
                       : accept("(") ? ")"
                       : accept("{") ? "}"
                                     : nullptr;
  if (closer && accept(closer))
    return operand;
  do {
    if (operand.isAddress && token == "{")
      std::ranges::copy(parseOperand().terms, back_inserter(operand.terms));
    else
      operand.terms.push_back(parseTerm());
  } while (accept(closer ? "," : "|"));
  if (closer)
    expect(closer);
  return operand;
}

void Parser::parseInitializer(Declaration &declaration) {
  // Nested braces only group the values of a multi-dimensional array.
  for (int depth = 0; depth > 0 || declaration.initial.empty();) {
    if (accept("{")) {
      ++depth;
    } else if (accept("}")) {
      --depth;
    } else if (accept("generic")) {
      declaration.initial.push_back(parseOperand().terms.at(0));
      if (accept("+"))
        declaration.initial.back().number = parseNumber().number;
    } else if (!accept(",")) {
      declaration.initial.push_back(parseTerm());
    }
  }
  if (declaration.isUnsized)
    declaration.bytes =
        declaration.initial.size() * declaration.type.getBytes();
  declaration.isUnsized = false;
}

std::vector<Declaration> Parser::parseDeclarations(bool allowsSeveral) {
  static const std::map<std::string, Space> spaces = {
      {".reg", Space::Register}, {".global", Space::Global},
      {".const", Space::Global}, {".shared", Space::Shared},
      {".local", Space::Local},  {".param", Space::Param}};
  if (!spaces.contains(std::string(token)))
    fail("a declaration");
  Declaration common;
  common.space = spaces.at(take());
  size_t elements = 1;
  // What follows `.ptr` describes the memory that is pointed to.
  for (bool isPointer = false; token.starts_with('.');) {
    std::string word = take().substr(1);
    isPointer |= word == "ptr";
    if (word == "align") {
      auto alignment = static_cast<size_t>(parseNumber().number);
      common.alignment = isPointer ? common.alignment : alignment;
    } else if (word == "v2" || word == "v4") {
      elements = word[1] - '0';
    } else if (Type type = Type::parse(word); type.kind != Type::None) {
      common.type = type;
    }
  }
  common.bytes = elements * common.type.getBytes();
  common.alignment = std::max({common.alignment, common.bytes, size_t(1)});

  std::vector<Declaration> declarations;
  do {
    Declaration &declaration = declarations.emplace_back(common);
    declaration.name = take();
    declaration.isFamily = accept("<");
    if (declaration.isFamily) {
      parseNumber();
      expect(">");
    }
    while (accept("[")) {
      declaration.isUnsized |= token == "]";
      declaration.bytes *= token == "]" ? 0 : parseNumber().number;
      expect("]");
    }
    if (accept("="))
      parseInitializer(declaration);
  } while (allowsSeveral && accept(","));
  return declarations;
}

std::vector<Declaration> Parser::parseParameters() {
  std::vector<Declaration> parameters;
  if (!accept("("))
    return parameters;
  while (!accept(")")) {
    parameters.push_back(parseDeclarations(false).front());
    accept(",");
  }
  return parameters;
}

Scope Parser::parseScope(int depth) {
  if (depth > 100)
    fail("fewer than 100 nested scopes");
  expect("{");
  Scope scope;
  while (!accept("}")) {
    if (token == "{") {
      scope.statements.emplace_back(parseScope(depth + 1));
    } else if (token == ".loc") {
      skipLine();
    } else if (accept(".pragma")) {
      while (take() != ";") {
      }
    } else if (token.starts_with('.')) {
      for (Declaration &declaration : parseDeclarations(true))
        scope.statements.emplace_back(std::move(declaration));
      expect(";");
    } else {
      Operation operation;
      operation.line = line;
      if (accept("@"))
        operation.guard = parseTerm();
      operation.opcode = take();
      if (accept(":")) {
        scope.statements.emplace_back(Label{operation.opcode});
        continue;
      }
      while (token.starts_with('.'))
        operation.opcode += take();
      while (!accept(";")) {
        if (!operation.operands.empty())
          expect(",");
        operation.operands.push_back(parseOperand());
      }
      scope.statements.emplace_back(std::move(operation));
    }
  }
  return scope;
}

void Parser::parseFunction(Module &module) {
  Function function;
  function.isKernel = take() == ".entry";
  function.results = parseParameters();
  function.name = take();
  function.parameters = parseParameters();
  while (token.starts_with('.')) {
    std::vector<unsigned> &numbers = function.directives[take()];
    while (atNumber() || accept(","))
      numbers.push_back(static_cast<unsigned>(parseNumber().number));
  }
  if (accept(";"))
    return;
  function.body = parseScope(0);
  std::string name = function.name;
  module.functions[name] = std::move(function);
}

Module Parser::parseModule() {
  Module module;
  if (token != ".version")
    fail("'.version'");
  while (!token.empty()) {
    if (accept(".target")) {
      if (!token.starts_with("sm_") ||
          std::from_chars(token.begin() + 3, token.end(), module.target).ec !=
              std::errc())
        fail("a chip");
      module.isSpecific = token.ends_with('a');
      skipLine();
    } else if (token == ".version" || token == ".address_size" ||
               token == ".file") {
      skipLine();
    } else if (accept(".section")) {
      while (take() != "}") {
      }
    } else if (token == ".visible" || token == ".extern" || token == ".weak" ||
               token == ".common") {
      advance();
    } else if (token == ".entry" || token == ".func") {
      parseFunction(module);
    } else {
      for (Declaration &declaration : parseDeclarations(true))
        module.variables.push_back(std::move(declaration));
      expect(";");
    }
  }
  return module;
}

Module parsePTX(std::string_view text) { return Parser(text).parseModule(); }

} // namespace ptxsim
