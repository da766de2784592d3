//===- MoEOps.td - Mixture of experts -------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_MOEOPS_TD
#define PLUCK_DIALECT_PLUCK_IR_MOEOPS_TD

include "pluck/Dialect/Pluck/IR/Enums.td"
include "pluck/Dialect/Pluck/IR/Operator.td"

def Pluck_MoEReRoutingOp : Pluck_Operator<"moe_re_routing"> {
  let summary = "Regroups received tokens by expert";
  let description = [{
    ```mlir
    %routed, %index, %per_expert = pluck.moe_re_routing %tokens, %counts
        : tensor<?x7168xbf16>, tensor<2x16xi64>
        -> tensor<?x7168xbf16>, tensor<?xi32>, tensor<16xi64>
    ```

    An all-to-all leaves `tokens` as runs of rows, sorted by sending rank and
    then by expert: run (r, e) has `counts[r, e]` rows. This op sorts the runs
    by expert and then by rank. Rows keep their order inside a run.

    | Clause | Meaning |
    |---|---|
    | `idx_type(gather)` | `routed[i] = tokens[index[i]]`. The default. |
    | `idx_type(scatter)` | `routed[index[i]] = tokens[i]`. |
    | `cumulative` | `per_expert` holds running totals, each with its own expert included. |
    | `scales(%s : type)` | Moves the rows of `s` in the same way, into a fourth result. |

    The counts may add up to fewer rows than `tokens` has. The rows and scales
    after them are then zero bits, and their indices -1.

    Faults: a negative count is read as 0. Counts that add up to more rows than
    `tokens` has are cut off at its end. `per_expert` counts the rows moved.

    Constraints:

    - (C1) `tokens` has rank 2: `[A, H]`.
    - (C2) `counts` has rank 2: `[R, E]`.
    - (C3) `routed` has the shape and element type of `tokens`.
    - (C4) `index` is `[A]`.
    - (C5) `per_expert` is `[E]`, with the element type of `counts`.
    - (C6) `scales` is `[A]`, `[A, S]` or `[A, S, 2]`.
    - (C7) `routed_scales` is there exactly when `scales` is, with its shape and
      element type.
    - (C8) If `index` or `counts` is i32, A is at most 2^31 - 1.
  }];
  let arguments = (ins
    Arg<Pluck_AnyTensor, "the rows, as they were received">:$tokens,
    Arg<Pluck_IndexTensor, "the rows from each rank for each expert">:$counts,
    Arg<Optional<Pluck_AnyTensor>, "data that moves with each row">:$scales,
    DefaultValuedAttr<Pluck_IdxType, "IdxType::Gather">:$idx_type,
    UnitAttr:$cumulative);
  let results = (outs
    Res<Pluck_AnyTensor, "the rows, grouped by expert">:$routed,
    Res<Pluck_IndexTensor, "the permutation">:$index,
    Res<Pluck_IndexTensor, "the rows of each expert">:$per_expert,
    Res<Optional<Pluck_AnyTensor>, "the scales, in the new order">:$routed_scales);
  let assemblyFormat = [{
    $tokens `,` $counts
    oilist(`scales` `(` $scales `:` type($scales) `)`
      | `idx_type` `(` $idx_type `)`
      | `cumulative` $cumulative)
    attr-dict `:` type($tokens) `,` type($counts) `->` type($routed) `,`
    type($index) `,` type($per_expert) (`,` type($routed_scales)^)?
  }];
  let builders = [
    OpBuilder<(ins "Value":$tokens, "Value":$counts, "Type":$indexType,
      CArg<"const ReRoutingClauses &", "{}">:$clauses)>];
  let extraClassDeclaration = [{
    enum Fault : uint8_t { NegativeCount, TooManyRows };
  }];
}

#endif // PLUCK_DIALECT_PLUCK_IR_MOEOPS_TD
