//===- CombineOps.td - MoE's combine and its gradients --------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_COMBINEOPS_TD
#define PLUCK_DIALECT_PLUCK_IR_COMBINEOPS_TD

include "pluck/Dialect/Pluck/IR/EmbeddingClauses.td"

def Pluck_MoECombineOp : Pluck_Operator<"moe_combine", [], /*hasProperties=*/false> {
  let summary = "Sums the experts' rows for each token";
  let description = [{
    ```mlir
    %out = pluck.moe_combine %rows, %slots weights(%w : tensor<?x8xf32>)
        : tensor<?x7168xbf16>, tensor<?x8xi32> -> tensor<?x7168xbf16>
    ```

    `out[t]` is the sum of `weights[t, j] * rows[slots[t, j]]`, in the order of j. The
    weights are 1 by default. The slot -1 adds nothing, whatever its weight, and rows
    that no slot names are never read. Sums are kept in f32, or f64 for f64 rows, and
    rounded once.

    Faults: any other slot that is not a row adds nothing either.

    Constraints:
    - (C1) `rows` is `[A, H]` and `slots` is `[T, K]`.
    - (C2) `weights` is `[T, K]`.
    - (C3) `out` is `[T, H]`, with the element type of `rows`.
  }];
  let arguments = !con((ins
    Arg<Pluck_FloatTensor, "the experts' results">:$rows,
    Arg<Pluck_IndexTensor, "the row of each choice">:$slots), Pluck_WeightsClause.args);
  let results = (outs Res<Pluck_FloatTensor, "a row for each token">:$out);
  let assemblyFormat = !strconcat(
    "$rows `,` $slots oilist(", Pluck_WeightsClause.format, [{)
    attr-dict `:` type($rows) `,` type($slots) `->` type($out)
  }]);
  let builders = [
    OpBuilder<(ins "Value":$rows, "Value":$slots, CArg<"Value", "{}">:$weights)>];
}

def Pluck_MoECombineGradOp
    : Pluck_Operator<"moe_combine_grad", [AttrSizedOperandSegments]> {
  let summary = "The gradient of a combine, for its rows";
  let description = [{
    ```mlir
    %d_rows = pluck.moe_combine_grad %grad, %slots rows(%a) weights(%w : tensor<?x8xf32>)
        : tensor<?x7168xbf16>, tensor<?x8xi32> -> tensor<?x7168xbf16>
    ```

    Row r is the sum of `weights[t, j] * grad[t]` over the choices whose slot is r, or
    zeros. `rows` is A, as a literal or a value. Faults are as in `pluck.moe_combine`.

    Constraints:
    - (C1) `grad` is `[T, H]`. `slots` and `weights` are `[T, K]`.
    - (C2) `rows` is not negative.
    - (C3) `d_table` is `[A, H]`, with the element type of `grad`.
  }];
  let arguments = !con((ins
    Arg<Pluck_FloatTensor, "the gradient of each token's result">:$grad,
    Arg<Pluck_IndexTensor, "the row of each choice">:$slots),
    Pluck_RowsClause.args, Pluck_WeightsClause.args);
  let results = Pluck_DenseGradient.args;
  let assemblyFormat = !strconcat(
    "$grad `,` $slots", Pluck_RowsClause.format, "oilist(",
    Pluck_WeightsClause.format, [{)
    attr-dict `:` type($grad) `,` type($slots) `->` type($d_table)
  }]);
  let builders = [
    OpBuilder<(ins "Value":$grad, "Value":$slots, "OpFoldResult":$rows,
      CArg<"Value", "{}">:$weights)>];
}

def Pluck_MoECombineWeightsGradOp
    : Pluck_Operator<"moe_combine_weights_grad", [], /*hasProperties=*/false> {
  let summary = "The gradient of a combine, for its weights";
  let description = [{
    ```mlir
    %d = pluck.moe_combine_weights_grad %grad, %rows, %slots
        : tensor<?x7168xbf16>, tensor<?x7168xbf16>, tensor<?x8xi32> -> tensor<?x8xf32>
    ```

    Choice (t, j) gets the dot product of `grad[t]` and `rows[slots[t, j]]`, or 0 if
    it adds nothing. Faults are as in `pluck.moe_combine`.

    Constraints:
    - (C1) `grad` is `[T, H]` and `slots` is `[T, K]`.
    - (C2) `rows` is `[A, H]`, with the element type of `grad`.
    - (C3) `d_weights` is `[T, K]`, of any float type.
  }];
  let arguments = (ins
    Arg<Pluck_FloatTensor, "the gradient of each token's result">:$grad,
    Arg<Pluck_FloatTensor, "the experts' results">:$rows,
    Arg<Pluck_IndexTensor, "the row of each choice">:$slots);
  let results = (outs Res<Pluck_FloatTensor, "the gradient of each weight">:$d_weights);
  let assemblyFormat = [{
    $grad `,` $rows `,` $slots
    attr-dict `:` type($grad) `,` type($rows) `,` type($slots) `->` type($d_weights)
  }];
  let builders = [
    OpBuilder<(ins "Value":$grad, "Value":$rows, "Value":$slots, "FloatType":$weightType)>];
}

#endif // PLUCK_DIALECT_PLUCK_IR_COMBINEOPS_TD
