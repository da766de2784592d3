//===- BagOps.td - Bags and their gradients -------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_BAGOPS_TD
#define PLUCK_DIALECT_PLUCK_IR_BAGOPS_TD

include "pluck/Dialect/Pluck/IR/EmbeddingClauses.td"

def Pluck_Bags : Pluck_Part<
  (ins Arg<Pluck_IndexTensor, "the ids of all bags">:$ids,
       Arg<Pluck_IndexTensor, "where each bag starts, and the last one ends">:$offsets)>;

def Pluck_EmbeddingBagOp
    : Pluck_Operator<"embedding_bag", [AttrSizedOperandSegments]> {
  let summary = "Reduces the table's rows for each bag of ids";
  let description = [{
    ```mlir
    %bags = pluck.embedding_bag %table, %ids, %offsets mode(sum) weights(%w : tensor<?xf32>)
        : tensor<?x32xf32>, tensor<?xi64>, tensor<?xi64> -> tensor<?x32xf32>
    ```

    Bag b holds `ids[offsets[b] : offsets[b + 1]]`. A bag without a row gives zeros.
    Sums are kept in f32, or f64 for f64, and rounded once.

    | Clause | Meaning |
    |---|---|
    | `mode(sum)`, `mode(mean)`, `mode(max)` | Required. A maximum is NaN if any of its numbers is. |
    | `weights(%w : type)` | Multiplies each id's row. |
    | `offset(8)`, `offset(%first)` | The table is a shard, as in the lookup. The shards' sums add up to the whole. |
    | `padding_idx(3)` | Leaves this id out, of the mean's divisor too. |

    Faults: without `offset`, an id outside the table, which is left out like
    padding. Offsets must start at 0, never decrease, and end at N. Each is clamped
    into `[0, N]`, and a bag whose end precedes its start is empty.

    Constraints:
    - (C1) `table` is `[V, D]`, `ids` is `[N]`, and `offsets` is `[B + 1]`.
    - (C2) `weights` is `[N]`, with the element type of `table`. It and `offset`
      need `mode(sum)`.
    - (C3) `padding_idx` is not negative.
    - (C4) `bags` is `[B, D]`, with the element type of `table`.
  }];
  let arguments = !con((ins Arg<Pluck_FloatTensor, "one row for each id">:$table),
    Pluck_Bags.args, (ins Pluck_BagMode:$mode), Pluck_WeightsClause.args,
    Pluck_OffsetClause.args, Pluck_PaddingClause.args);
  let results = (outs Res<Pluck_FloatTensor, "a row for each bag">:$bags);
  let assemblyFormat = !strconcat(
    "$table `,` $ids `,` $offsets `mode` `(` $mode `)` oilist(",
    Pluck_WeightsClause.format, "|", Pluck_OffsetClause.format, "|",
    Pluck_PaddingClause.format, [{)
    attr-dict `:` type($table) `,` type($ids) `,` type($offsets) `->` type($bags)
  }]);
  let builders = [
    OpBuilder<(ins "Value":$table, "Value":$ids, "Value":$offsets, "BagMode":$mode,
      CArg<"const EmbeddingClauses &", "{}">:$clauses)>];
}

class Pluck_BagGradOperator<string mnemonic>
    : Pluck_Operator<mnemonic, [AttrSizedOperandSegments]> {
  let arguments = !con((ins Arg<Pluck_FloatTensor, "the gradient of each bag">:$grad),
    Pluck_Bags.args, Pluck_RowsClause.args, (ins Pluck_BagMode:$mode),
    Pluck_WeightsClause.args,
    (ins Arg<Optional<Pluck_FloatTensor>, "the table, for `mode(max)`">:$table),
    Pluck_OffsetClause.args, Pluck_PaddingClause.args, Pluck_FrequencyClause.args);
  let assemblyFormat = !strconcat(
    "$grad `,` $ids `,` $offsets", Pluck_RowsClause.format,
    "`mode` `(` $mode `)` oilist(", Pluck_WeightsClause.format,
    "| `table` `(` $table `:` type($table) `)` |", Pluck_OffsetClause.format, "|",
    Pluck_PaddingClause.format, "|", Pluck_FrequencyClause.format, [{)
    attr-dict `:` type($grad) `,` type($ids) `,` type($offsets) `->` type(results)
  }]);
  let builders = [
    OpBuilder<(ins "Value":$grad, "Value":$ids, "Value":$offsets, "OpFoldResult":$rows,
      "BagMode":$mode, CArg<"const EmbeddingClauses &", "{}">:$clauses)>];
}

def Pluck_EmbeddingBagGradOp : Pluck_BagGradOperator<"embedding_bag_grad"> {
  let summary = "The gradient of bags, for the whole table";
  let description = [{
    ```mlir
    %d = pluck.embedding_bag_grad %grad, %ids, %offsets rows(64) mode(mean)
        : tensor<?x32xf32>, tensor<?xi64>, tensor<?xi64> -> tensor<64x32xf32>
    ```

    Takes the clauses of `pluck.embedding_bag`, and `rows` and `scale_grad_by_freq`
    as `pluck.embedding_lookup_grad` does. `mode(max)` also needs
    `table(%t : type)`: in each column, the first id that holds the bag's maximum
    gets the gradient.

    Faults: those of `pluck.embedding_bag`. Where offsets decrease, the result's
    values are unspecified.

    Constraints:
    - (C1) `grad` is `[B, D]`, `ids` is `[N]`, and `offsets` is `[B + 1]`.
    - (C2) `weights` is `[N]`, with the element type of `grad`. It and `offset` need
      `mode(sum)`.
    - (C3) `rows` and `padding_idx` are not negative.
    - (C4) `d_table` is `[V, D]`, with the element type of `grad`.
    - (C5) `table` is there exactly with `mode(max)`, and is like `d_table`.
  }];
  let results = Pluck_DenseGradient.args;
}

def Pluck_EmbeddingBagSparseGradOp
    : Pluck_BagGradOperator<"embedding_bag_sparse_grad"> {
  let summary = "The gradient of bags, for the rows that they touched";
  let description = [{
    ```mlir
    %row_ids, %d_rows, %count = pluck.embedding_bag_sparse_grad %grad, %ids, %offsets
        rows(64) mode(sum) : tensor<?x32xf32>, tensor<?xi64>, tensor<?xi64>
        -> tensor<?xi64>, tensor<?x32xf32>, tensor<i64>
    ```

    Takes what `pluck.embedding_bag_grad` does, under the same constraints, and gives
    what `pluck.embedding_lookup_sparse_grad` does. With `mode(max)`, a row counts as
    touched even if it holds no maximum.
  }];
  let results = Pluck_SparseGradient.args;
}

def Pluck_EmbeddingBagWeightsGradOp
    : Pluck_Operator<"embedding_bag_weights_grad"> {
  let summary = "The gradient of summed bags, for their weights";
  let description = [{
    ```mlir
    %d = pluck.embedding_bag_weights_grad %grad, %table, %ids, %offsets padding_idx(3)
        : tensor<?x32xf32>, tensor<64x32xf32>, tensor<?xi64>, tensor<?xi64> -> tensor<?xf32>
    ```

    Each id gets the dot product of its row and its bag's gradient, or 0 if it is
    left out. `offset`, `padding_idx` and the faults are as in
    `pluck.embedding_bag_grad`.

    Constraints:
    - (C1) `grad` is `[B, D]`, `ids` is `[N]`, and `offsets` is `[B + 1]`.
    - (C2) `table` is `[V, D]`, with the element type of `grad`.
    - (C3) `padding_idx` is not negative.
    - (C4) `d_weights` is `[N]`, with the element type of `grad`.
  }];
  let arguments = !con((ins
    Arg<Pluck_FloatTensor, "the gradient of each bag">:$grad,
    Arg<Pluck_FloatTensor, "one row for each id">:$table),
    Pluck_Bags.args, Pluck_OffsetClause.args, Pluck_PaddingClause.args);
  let results = (outs Res<Pluck_FloatTensor, "the gradient of each weight">:$d_weights);
  let assemblyFormat = !strconcat(
    "$grad `,` $table `,` $ids `,` $offsets oilist(",
    Pluck_OffsetClause.format, "|", Pluck_PaddingClause.format, [{)
    attr-dict `:` type($grad) `,` type($table) `,` type($ids) `,` type($offsets)
    `->` type($d_weights)
  }]);
  let builders = [
    OpBuilder<(ins "Value":$grad, "Value":$table, "Value":$ids, "Value":$offsets,
      CArg<"const EmbeddingClauses &", "{}">:$clauses)>];
}

#endif // PLUCK_DIALECT_PLUCK_IR_BAGOPS_TD
