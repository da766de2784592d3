//===- EmbeddingOps.td - Embedding tables ---------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_EMBEDDINGOPS_TD
#define PLUCK_DIALECT_PLUCK_IR_EMBEDDINGOPS_TD

include "pluck/Dialect/Pluck/IR/Operator.td"

def Pluck_EmbeddingLookupOp : Pluck_Operator<"embedding_lookup"> {
  let summary = "Copies the table's row for each id";
  let description = [{
    ```mlir
    %rows = pluck.embedding_lookup %table, %ids offset(8)
        : tensor<64x32xf32>, tensor<8x8xi32> -> tensor<8x8x32xf32>
    ```

    Without `offset`, each id names a row of the table. Any other id, a negative
    one too, is a fault and gives a row of zero bits.

    With `offset(8)` or `offset(%first)`, the table is one shard of a larger
    one, and its first row belongs to that id. An id of another shard gives zero
    bits and is no fault, so `offset(0)` accepts ids that are padded with -1.

    Constraints:

    - (C1) `table` has rank 2: `[V, D]`.
    - (C2) `rows` has the element type of `table`.
    - (C3) `rows` has the shape of `ids`, followed by D.
  }];
  let arguments = (ins
    Arg<Pluck_AnyTensor, "one row for each id">:$table,
    Arg<Pluck_IndexTensor, "the ids, of any rank">:$ids,
    Arg<Optional<Index>, "the offset, when it is a value">:$dynamic_offset,
    OptionalAttr<I64Attr>:$static_offset);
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
    enum Fault : uint8_t { BadId };
    /// Null without the clause.
    OpFoldResult getOffset();
  }];
}

#endif // PLUCK_DIALECT_PLUCK_IR_EMBEDDINGOPS_TD
