//===- Clauses.cpp - Syntax that several ops share ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/IR/Clauses.h"

#include "mlir/IR/Builders.h"

#include <array>
#include <charconv>
#include <limits>

using namespace mlir;

/// Parses a value or a literal, in parentheses.
static ParseResult
parseValueOr(OpAsmParser &parser,
             std::optional<OpAsmParser::UnresolvedOperand> &value,
             function_ref<ParseResult()> parseLiteral) {
  if (parser.parseLParen())
    return failure();
  OpAsmParser::UnresolvedOperand operand;
  OptionalParseResult parsed = parser.parseOptionalOperand(operand);
  if (parsed.has_value())
    value = operand;
  return failure((parsed.has_value() ? *parsed : parseLiteral()) ||
                 parser.parseRParen());
}

ParseResult
pluck::parseSizeClause(OpAsmParser &parser,
                       std::optional<OpAsmParser::UnresolvedOperand> &value,
                       IntegerAttr &literal) {
  return parseValueOr(parser, value, [&]() -> ParseResult {
    SMLoc loc = parser.getCurrentLocation();
    APInt number;
    OptionalParseResult parsed = parser.parseOptionalInteger(number);
    if (!parsed.has_value() || failed(*parsed) || !number.isSignedIntN(64))
      return parser.emitError(loc,
                              "expected a 64-bit integer or an index value");
    literal = parser.getBuilder().getI64IntegerAttr(number.getSExtValue());
    return success();
  });
}

void pluck::printSizeClause(OpAsmPrinter &printer, Operation *, Value value,
                            IntegerAttr literal) {
  if (value)
    printer << '(' << value << ')';
  else
    printer << '(' << literal.getInt() << ')';
}

static ParseResult parseFloatLiteral(OpAsmParser &parser, FloatAttr &literal) {
  bool negative = succeeded(parser.parseOptionalMinus());
  double number = std::numeric_limits<double>::infinity();
  if (failed(parser.parseOptionalKeyword("inf"))) {
    APInt integer;
    OptionalParseResult parsed = parser.parseOptionalInteger(integer);
    if (parsed.has_value() ? failed(*parsed)
                           : failed(parser.parseFloat(number)))
      return failure();
    if (parsed.has_value())
      number = integer.signedRoundToDouble();
  }
  literal = parser.getBuilder().getF64FloatAttr(negative ? -number : number);
  return success();
}

ParseResult pluck::parseFloatClause(OpAsmParser &parser, FloatAttr &literal) {
  return failure(parser.parseLParen() || parseFloatLiteral(parser, literal) ||
                 parser.parseRParen());
}

void pluck::printFloatClause(OpAsmPrinter &printer, Operation *,
                             FloatAttr literal) {
  APFloat number = literal.getValue();
  printer << (number.isNegative() ? "(-" : "(");
  if (number.isInfinity()) {
    printer << "inf)";
    return;
  }
  // The shortest digits that read back the same. MLIR needs a point in them
  // whenever they have an exponent.
  std::array<char, 32> digits{};
  char *end =
      std::to_chars(digits.begin(), digits.end(), abs(number).convertToDouble())
          .ptr;
  auto [mantissa, exponent] =
      StringRef(digits.data(), end - digits.data()).split('e');
  printer << mantissa << (mantissa.contains('.') ? "" : ".0")
          << (exponent.empty() ? "" : "e") << exponent << ')';
}

ParseResult
pluck::parseFloatClause(OpAsmParser &parser,
                        std::optional<OpAsmParser::UnresolvedOperand> &value,
                        FloatAttr &literal) {
  return parseValueOr(parser, value,
                      [&] { return parseFloatLiteral(parser, literal); });
}

void pluck::printFloatClause(OpAsmPrinter &printer, Operation *op, Value value,
                             FloatAttr literal) {
  if (value)
    printer << '(' << value << ')';
  else
    printFloatClause(printer, op, literal);
}
