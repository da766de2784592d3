//===- HostOps.td - Internal ops that run on the host ---------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_HOSTOPS_TD
#define PLUCK_DIALECT_PLUCK_IR_HOSTOPS_TD

include "pluck/Dialect/Pluck/IR/PluckBase.td"

def Pluck_RequireOp : Pluck_Op<"require"> {
  let summary = "Refuses a call whose sizes or scalars break a rule (internal)";
  let description = [{
    If `condition` is false, the generated function returns
    `PLUCK_BAD_ARGUMENT` before it launches anything. The error's text is the
    op's location and `message`, with `{0}` and `{1}` replaced by the first two
    `values`.
  }];
  let arguments = (ins
    Arg<I1, "whether the rule holds">:$condition,
    Arg<StrAttr, "the error's text">:$message,
    Arg<Variadic<Index>, "the numbers in the text">:$values);
  let assemblyFormat = [{
    $condition `,` $message (`(` $values^ `:` type($values) `)`)? attr-dict
  }];
  let hasCanonicalizeMethod = 1;
}

#endif // PLUCK_DIALECT_PLUCK_IR_HOSTOPS_TD
