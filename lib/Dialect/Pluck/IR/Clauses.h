//===- Clauses.h - Syntax that several ops share --------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_DIALECT_PLUCK_IR_CLAUSES_H
#define PLUCK_LIB_DIALECT_PLUCK_IR_CLAUSES_H

#include "mlir/IR/OpImplementation.h"

namespace mlir::pluck {

/// `(50)` or `(%value)`.
ParseResult
parseSizeClause(OpAsmParser &parser,
                std::optional<OpAsmParser::UnresolvedOperand> &value,
                IntegerAttr &literal);
void printSizeClause(OpAsmPrinter &printer, Operation *op, Value value,
                     IntegerAttr literal);

/// `(2)`, `(2.0)` or `(inf)`, with an optional minus sign.
ParseResult parseFloatClause(OpAsmParser &parser, FloatAttr &literal);
void printFloatClause(OpAsmPrinter &printer, Operation *op, FloatAttr literal);

/// The same, or `(%value)`.
ParseResult
parseFloatClause(OpAsmParser &parser,
                 std::optional<OpAsmParser::UnresolvedOperand> &value,
                 FloatAttr &literal);
void printFloatClause(OpAsmPrinter &printer, Operation *op, Value value,
                      FloatAttr literal);

} // namespace mlir::pluck

#endif // PLUCK_LIB_DIALECT_PLUCK_IR_CLAUSES_H
