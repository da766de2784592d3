//===- EmbeddingOps.td - Embedding tables ---------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_EMBEDDINGOPS_TD
#define PLUCK_DIALECT_PLUCK_IR_EMBEDDINGOPS_TD

include "pluck/Dialect/Pluck/IR/EmbeddingClauses.td"

def Pluck_EmbeddingLookupOp : Pluck_Operator<"embedding_lookup"> {
  let summary = "Copies the table's row for each id";
  let description = [{
    ```mlir
    %rows = pluck.embedding_lookup %table, %ids offset(8)
        : tensor<64x32xf32>, tensor<8x8xi32> -> tensor<8x8x32xf32>
    ```

    The op gathers rows of an embedding [table](glossary.md#table):
    `rows[i] = table[ids[i]]`. Without `offset`, an id outside the table, including a
    negative one, is a [fault](glossary.md#fault) and gives a row of zero bits.

    With `offset(8)` or `offset(%first)`, the table is one shard of a larger one, and
    `rows[i] = table[ids[i] - offset]`. An id outside the shard gives zero bits and is not
    a fault, so `offset(0)` accepts ids that are padded with -1.

    Constraints:

    - (C1) `table` has rank 2: `[V, D]`.
    - (C2) `rows` has the element type of `table`.
    - (C3) `rows` has the shape of `ids`, followed by D.
  }];
  let arguments = !con((ins
    Arg<Pluck_AnyTensor, "the embedding table">:$table,
    Arg<Pluck_IndexTensor, "the ids, of any rank">:$ids), Pluck_OffsetClause.args);
  let results = (outs Res<Pluck_AnyTensor, "the row of each id">:$rows);
  let assemblyFormat = [{
    $table `,` $ids
    oilist(`offset` `` custom<SizeClause>($dynamic_offset, $static_offset))
    attr-dict `:` type($table) `,` type($ids) `->` type($rows)
  }];
  let builders = [
    OpBuilder<(ins "Value":$table, "Value":$ids,
      CArg<"OpFoldResult", "{}">:$offset)>];
  let hasFolder = 1;
  let extraClassDeclaration = [{
    /// Null without the clause.
    OpFoldResult getOffset();
  }];
}

class Pluck_LookupGradOperator<string mnemonic>
    : Pluck_Operator<mnemonic, [AttrSizedOperandSegments]> {
  let arguments = !con((ins
    Arg<Pluck_FloatTensor, "the gradient of the lookup's result">:$grad,
    Arg<Pluck_IndexTensor, "the ids, of any rank">:$ids),
    Pluck_RowsClause.args, Pluck_OffsetClause.args, Pluck_PaddingClause.args,
    Pluck_FrequencyClause.args);
  let assemblyFormat = !strconcat(
    "$grad `,` $ids", Pluck_RowsClause.format,
    "oilist(", Pluck_OffsetClause.format, "|", Pluck_PaddingClause.format,
    "|", Pluck_FrequencyClause.format, [{)
    attr-dict `:` type($grad) `,` type($ids) `->` type(results)
  }]);
  let builders = [
    OpBuilder<(ins "Value":$grad, "Value":$ids, "OpFoldResult":$rows,
      CArg<"const EmbeddingClauses &", "{}">:$clauses)>];
}

def Pluck_EmbeddingLookupGradOp
    : Pluck_LookupGradOperator<"embedding_lookup_grad"> {
  let summary = "The gradient of a lookup, for the whole table";
  let description = [{
    ```mlir
    %d = pluck.embedding_lookup_grad %grad, %ids rows(64) padding_idx(3)
        : tensor<8x8x32xf32>, tensor<8x8xi32> -> tensor<64x32xf32>
    ```

    The op computes the dense gradient of `pluck.embedding_lookup` with respect to its
    table. Row r of the result is the sum of `grad[i]` over all i where `ids[i]` names row
    r, or zeros if there are none. Sums are accumulated in f32 (f64 for f64 inputs), and
    rounded once.

    | Clause | Meaning |
    |---|---|
    | `rows(64)`, `rows(%v)` | Required. It gives V, the number of rows in the table. |
    | `offset(8)`, `offset(%first)` | The table is a shard, as in the lookup. |
    | `padding_idx(3)` | This id adds nothing to the gradient. It is compared with the ids before `offset` is subtracted. |
    | `scale_grad_by_freq` | Divides each row by the number of times that its id appears. |

    Faults: without `offset`, an id outside the table is a fault, and adds nothing.

    Constraints:
    - (C1) `grad` has the shape of `ids`, followed by D.
    - (C2) `rows` and `padding_idx` are not negative.
    - (C3) `d_table` is `[V, D]`, with the element type of `grad`.
  }];
  let results = Pluck_DenseGradient.args;
}

def Pluck_EmbeddingLookupSparseGradOp
    : Pluck_LookupGradOperator<"embedding_lookup_sparse_grad"> {
  let summary = "The gradient of a lookup, for the rows that it touched";
  let description = [{
    ```mlir
    %row_ids, %d_rows, %count = pluck.embedding_lookup_sparse_grad %grad, %ids rows(100)
        : tensor<8x8x32xf32>, tensor<8x8xi32>
        -> tensor<64xi32>, tensor<64x32xf32>, tensor<i64>
    ```

    The op computes the same gradient as `pluck.embedding_lookup_grad`, from the same
    operands and clauses, but returns only the rows that were touched. Its cost therefore
    does not grow with the table.

    `row_ids` and `d_rows` have one [slot](glossary.md#slot) for each of the N ids. The
    first `count` slots hold the distinct row numbers, in ascending order, and their
    gradients. The other slots hold -1 and zeros, which `pluck.embedding_update` skips.
    With `offset`, a row's number is its id minus the offset.

    Constraints:
    - (C1) and (C2) are those of `pluck.embedding_lookup_grad`.
    - (C3) `row_ids` is `[N]`, `d_rows` is `[N, D]` with the element type of `grad`,
      and `count` has rank 0. If `row_ids` is i32, it must be able to hold V, and if
      `count` is i32, it must be able to hold N.
  }];
  let results = Pluck_SparseGradient.args;
}

def Pluck_EmbeddingRenormOp
    : Pluck_Operator<"embedding_renorm", [Pluck_UpdatesTable]> {
  let summary = "Limits the norm of the rows that the ids name";
  let description = [{
    ```mlir
    %new = pluck.embedding_renorm %table, %ids max_norm(1.0) norm_type(2.0)
        : tensor<64x32xf32>, tensor<8x8xi32> -> tensor<64x32xf32>
    ```

    If an id names a row whose p-norm is above `max_norm`, the op multiplies that row by
    `max_norm / (norm + 1e-7)`. It does so once, even if the id repeats. `norm_type` is p,
    and is 2 by default. All other rows keep their bits. If the table is an argument that
    is updated [in place](glossary.md#in-place), only the named rows are touched.

    The norm is computed relative to the row's largest magnitude, so it is accurate even
    where `|x|^p` would overflow or underflow. A row that holds NaN keeps its bits.

    Faults: an id outside the table is skipped.

    Constraints:
    - (C1) `table` has rank 2, and `updated` has its shape and element type.
    - (C2) `max_norm` is not negative, and `norm_type` is positive or `inf`.
  }];
  let arguments = (ins
    Arg<Pluck_FloatTensor, "the embedding table">:$table,
    Arg<Pluck_IndexTensor, "the ids, of any rank">:$ids,
    F64Attr:$max_norm,
    OptionalAttr<F64Attr>:$norm_type);
  let results = (outs Res<Pluck_FloatTensor, "the new table">:$updated);
  let assemblyFormat = [{
    $table `,` $ids `max_norm` `` custom<FloatClause>($max_norm)
    oilist(`norm_type` `` custom<FloatClause>($norm_type))
    attr-dict `:` type($table) `,` type($ids) `->` type($updated)
  }];
  let builders = [
    OpBuilder<(ins "Value":$table, "Value":$ids, "double":$maxNorm,
      CArg<"double", "2">:$normType)>];
}

def Pluck_EmbeddingUpdateOp : Pluck_Operator<"embedding_update",
    [AttrSizedOperandSegments, Pluck_UpdatesTable]> {
  let summary = "Adds to rows of a table, or sets them, by id";
  let description = [{
    ```mlir
    %new = pluck.embedding_update %table, %row_ids, %d_rows mode(add) scale(-0.1)
        : tensor<100x32xf32>, tensor<64xi32>, tensor<64x32xf32> -> tensor<100x32xf32>
    ```

    The op scatters the rows of `values` into the table: `values[i]` goes to the row that
    `ids[i]` names. The id -1 is skipped, and rows that no id names keep their bits. If
    the table is an argument that is updated in place, only the named rows are touched.

    | Clause | Meaning |
    |---|---|
    | `mode(add)` | Adds to each row the sum of all the values with its id, and rounds the result once. |
    | `mode(set)` | Copies the value into the row, bit for bit. If an id repeats, its last value wins. |
    | `scale(-0.1)`, `scale(%rate)` | Multiplies the sum before it is added. `%rate` must be an f32. |
    | `offset(8)`, `offset(%first)` | The table is a shard, as in the lookup. |

    Faults: without `offset`, an id outside the table, other than -1, is a fault and is
    skipped.

    Constraints:
    - (C1) `table` has rank 2, and `updated` has its shape and element type.
    - (C2) `values` has the shape of `ids` followed by D, and the table's element
      type.
    - (C3) `mode(add)` needs f16, bf16, f32 or f64, and `scale` needs `mode(add)`.
  }];
  let arguments = !con((ins
    Arg<Pluck_AnyTensor, "the embedding table">:$table,
    Arg<Pluck_IndexTensor, "the ids, of any rank">:$ids,
    Arg<Pluck_AnyTensor, "a row for each element of `ids`">:$values,
    Pluck_UpdateMode:$mode,
    Arg<Optional<F32>, "the scale, if it is given as an SSA value">:$dynamic_scale,
    OptionalAttr<F64Attr>:$static_scale), Pluck_OffsetClause.args);
  let results = (outs Res<Pluck_AnyTensor, "the new table">:$updated);
  let assemblyFormat = !strconcat(
    [{
    $table `,` $ids `,` $values `mode` `(` $mode `)`
    oilist(`scale` `` custom<FloatClause>($dynamic_scale, $static_scale) |
  }], Pluck_OffsetClause.format, [{)
    attr-dict `:` type($table) `,` type($ids) `,` type($values) `->` type($updated)
  }]);
  let builders = [
    OpBuilder<(ins "Value":$table, "Value":$ids, "Value":$values, "UpdateMode":$mode,
      CArg<"OpFoldResult", "{}">:$scale, CArg<"OpFoldResult", "{}">:$offset)>];
}

def Pluck_EmbeddingAdagradOp : Pluck_Operator<"embedding_adagrad",
    [AttrSizedOperandSegments, Pluck_UpdatesTable]> {
  let summary = "One step of Adagrad on the rows that the ids name";
  let description = [{
    ```mlir
    %table2, %state2 = pluck.embedding_adagrad %table, %state, %ids, %grad rate(0.1)
        : tensor<100x32xf32>, tensor<100xf32>, tensor<64xi32>, tensor<64x32xf32>
        -> tensor<100x32xf32>, tensor<100xf32>
    ```

    For each row that an id names, g is the sum of all rows of `grad` with that id. A state
    of `[V, D]` grows by g², as in PyTorch's Adagrad. A state of `[V]` grows by the mean of
    g² over the row, as in FBGEMM's row-wise Adagrad. The row then loses
    `rate * g / (sqrt(state) + eps)`, which is computed in f32 (f64 for f64 inputs).

    The id -1 is skipped, and rows that no id names keep their bits. If the table and the
    state are arguments that are updated in place, only the named rows are touched.

    | Clause | Meaning |
    |---|---|
    | `rate(0.1)`, `rate(%rate)` | Required. It gives the learning rate. `%rate` must be an f32. |
    | `eps(1.0e-8)` | Keeps the divisor from 0. It is 1e-10 by default. |
    | `offset(8)`, `offset(%first)` | The table and the state are a shard, as in the lookup. |

    Faults: those of `pluck.embedding_update`.

    Constraints:
    - (C1) `table` has rank 2, and `updated` has its shape and element type.
    - (C2) `grad` has the shape of `ids` followed by D, and the table's element type.
    - (C3) `state` is `[V, D]` or `[V]`, and `updated_state` has its shape.
    - (C4) `eps` is not negative.
  }];

  let arguments = !con((ins
    Arg<Pluck_FloatTensor, "the embedding table">:$table,
    Arg<Pluck_TensorOf<[F32]>, "the sums of squares so far">:$state,
    Arg<Pluck_IndexTensor, "the ids, of any rank">:$ids,
    Arg<Pluck_FloatTensor, "a row for each element of `ids`">:$grad,
    Arg<Optional<F32>, "the rate, if it is given as an SSA value">:$dynamic_rate,
    OptionalAttr<F64Attr>:$static_rate,
    OptionalAttr<F64Attr>:$eps), Pluck_OffsetClause.args);
  let results = (outs
    Res<Pluck_FloatTensor, "the new table">:$updated,
    Res<Pluck_TensorOf<[F32]>, "the new state">:$updated_state);

  let assemblyFormat = !strconcat(
    [{
    $table `,` $state `,` $ids `,` $grad
    `rate` `` custom<FloatClause>($dynamic_rate, $static_rate)
    oilist(`eps` `` custom<FloatClause>($eps) |
  }], Pluck_OffsetClause.format, [{)
    attr-dict `:` type($table) `,` type($state) `,` type($ids) `,` type($grad)
    `->` type($updated) `,` type($updated_state)
  }]);
  let builders = [
    OpBuilder<(ins "Value":$table, "Value":$state, "Value":$ids, "Value":$grad,
      "OpFoldResult":$rate, CArg<"std::optional<double>", "{}">:$eps,
      CArg<"OpFoldResult", "{}">:$offset)>];
}

#endif // PLUCK_DIALECT_PLUCK_IR_EMBEDDINGOPS_TD
