//===- AttentionOps.td - Sparse attention ---------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_ATTENTIONOPS_TD
#define PLUCK_DIALECT_PLUCK_IR_ATTENTIONOPS_TD

include "pluck/Dialect/Pluck/IR/Operator.td"

def Pluck_SparseAttentionOp
    : Pluck_Operator<"sparse_attention", [AttrSizedOperandSegments]> {
  let summary = "Attends to the keys that a CSR pattern lists for each query";
  let description = [{
    ```mlir
    %out, %lse = pluck.sparse_attention %q, %k, %v, %offsets, %columns causal
        : tensor<2x4x128x64xf32>, tensor<2x4x128x64xf32>, tensor<2x4x128x64xf32>,
          tensor<2x4x129xi32>, tensor<2x4x?xi32>
        -> tensor<2x4x128x64xf32>, tensor<2x4x128xf32>
    ```

    Row i of a head is `softmax(scale * q·k) v` over the keys in
    `columns[offsets[i] : offsets[i + 1]]`. Head h uses key head `h / (H / Hk)`.
    Columns come in any order, and count as often as they appear. The column -1
    is skipped, and entries that no row covers are never read.

    | Clause | Meaning |
    |---|---|
    | `key_padding_mask(%m : type)` | Leaves out key c of batch b where `m[b, c]` is 0. |
    | `attn_mask(%a : type)` | Leaves out key c for row i where `a[i, c]` is 0. |
    | `causal` | Leaves out key c for row i where `c > i + Sk - Sq`. |
    | `scale(0.125)` | The factor on the scores. The default is `1 / sqrt(D)`. |

    Masks only keep or drop: their values are never added to a score. A row left
    with no key gives zeros, and -inf in `lse`. A key that no row lists, or that
    `key_padding_mask` drops, has no effect even if it holds NaN. Any other key
    or value that is not finite may affect all rows of its key head.

    Sums are kept in f32, or f64 for f64 inputs, and rounded once at the end.

    Faults: any other column that is not a key is skipped. An offset outside
    `[0, nnz]` is clamped, and a row whose end precedes its start is empty.

    Constraints:

    - (C1) `q`, `k` and `v` have rank 4, and one element type.
    - (C2) Their shapes are `[B, H, Sq, D]`, `[B, Hk, Sk, D]` and
      `[B, Hk, Sk, Dv]`.
    - (C3) Hk divides H.
    - (C4) D and Dv are from 1 to 1024.
    - (C5) `offsets` is `[B, H, Sq + 1]` and `columns` is `[B, H, nnz]`. Where
      both have a static 1 for B or for H, all batches or heads share a pattern.
    - (C6) `key_padding_mask` is `[B, Sk]`.
    - (C7) `attn_mask` is `[Sq, Sk]`.
    - (C8) `out` is `[B, H, Sq, Dv]`, with the element type of `q`.
    - (C9) `lse` is `[B, H, Sq]`, in f64 for f64 inputs and else in f32.
  }];
  let arguments = (ins
    Arg<Pluck_FloatTensor, "the queries">:$q,
    Arg<Pluck_FloatTensor, "the keys">:$k,
    Arg<Pluck_FloatTensor, "the values">:$v,
    Arg<Pluck_IndexTensor, "where each row starts in `columns`">:$offsets,
    Arg<Pluck_IndexTensor, "the keys of all rows">:$columns,
    Arg<Optional<Pluck_MaskTensor>, "the keys that each batch keeps">:$key_padding_mask,
    Arg<Optional<Pluck_MaskTensor>, "the keys that each row keeps">:$attn_mask,
    UnitAttr:$causal,
    OptionalAttr<F64Attr>:$scale);
  let results = (outs
    Res<Pluck_FloatTensor, "the weighted sums of values">:$out,
    Res<Optional<Pluck_FloatTensor>,
        "optional: the natural log of each row's sum of `exp(scale * q·k)`">:$lse);
  let assemblyFormat = [{
    $q `,` $k `,` $v `,` $offsets `,` $columns
    oilist(`key_padding_mask` `(` $key_padding_mask `:` type($key_padding_mask) `)`
      | `attn_mask` `(` $attn_mask `:` type($attn_mask) `)`
      | `causal` $causal
      | `scale` `` custom<FloatClause>($scale))
    attr-dict `:` type($q) `,` type($k) `,` type($v) `,` type($offsets) `,`
    type($columns) `->` type($out) (`,` type($lse)^)?
  }];
  let builders = [
    OpBuilder<(ins "Value":$q, "Value":$k, "Value":$v, "Value":$offsets,
      "Value":$columns, CArg<"const AttentionClauses &", "{}">:$clauses)>];
  let extraClassDeclaration = [{
    enum Fault : uint8_t { BadOffset, BadColumn };
    static constexpr int64_t kMaxHeadSize = 1024;
    /// The type that sums of `element` are kept in.
    static FloatType getSumType(Type element);
    /// Whether one pattern serves all of `dimension`: 0 is batches, 1 is heads.
    bool sharesPattern(int64_t dimension);
  }];
}

#endif // PLUCK_DIALECT_PLUCK_IR_ATTENTIONOPS_TD
