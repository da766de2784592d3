//===- AttentionOps.td - Sparse attention ---------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_ATTENTIONOPS_TD
#define PLUCK_DIALECT_PLUCK_IR_ATTENTIONOPS_TD

include "pluck/Dialect/Pluck/IR/Operator.td"

defvar Pluck_ScoreClauses = [{
  `scale` `` custom<FloatClause>($scale)
    | `softcap` `` custom<FloatClause>($softcap)
    | `sinks` `(` $sinks `:` type($sinks) `)`
}];

class Pluck_AttentionOperator<string mnemonic>
    : Pluck_Operator<mnemonic, [AttrSizedOperandSegments]> {
  dag forwardOperands = (ins
    Arg<Pluck_FloatTensor, "the queries">:$q,
    Arg<Pluck_FloatTensor, "the keys">:$k,
    Arg<Pluck_FloatTensor, "the values">:$v,
    Arg<Pluck_IndexTensor, "where each row starts in `columns`">:$offsets,
    Arg<Pluck_IndexTensor, "the key indices of all rows, one row after another">:$columns);
  dag clauses = (ins
    Arg<Optional<Pluck_MaskTensor>, "the keys that each batch keeps">:$key_padding_mask,
    Arg<Optional<Pluck_MaskTensor>, "the keys that each row keeps">:$attn_mask,
    UnitAttr:$causal,
    OptionalAttr<F64Attr>:$scale,
    OptionalAttr<I64Attr>:$block,
    OptionalAttr<F64Attr>:$softcap);
  dag sinks = (ins Arg<Optional<Pluck_FloatTensor>, "one more score for each head">:$sinks);
  string clausesFormat = [{
    `key_padding_mask` `(` $key_padding_mask `:` type($key_padding_mask) `)`
      | `attn_mask` `(` $attn_mask `:` type($attn_mask) `)`
      | `causal` $causal
      |
  }] # !strconcat(Pluck_ScoreClauses, "| `block` `(` $block `)`");
  string typesFormat = [{
    attr-dict `:` type($q) `,` type($k) `,` type($v) `,` type($offsets) `,`
    type($columns)
  }];
}

def Pluck_SparseAttentionOp : Pluck_AttentionOperator<"sparse_attention"> {
  let summary = "Attends to the keys that a CSR pattern lists for each query";
  let description = [{
    ```mlir
    %out, %lse = pluck.sparse_attention %q, %k, %v, %offsets, %columns causal
        : tensor<2x4x128x64xf32>, tensor<2x4x128x64xf32>, tensor<2x4x128x64xf32>,
          tensor<2x4x129xi32>, tensor<2x4x?xi32>
        -> tensor<2x4x128x64xf32>, tensor<2x4x128xf32>
    ```

    The op computes scaled dot-product attention in which each query sees only some of the
    keys. `offsets` and `columns` list those keys as a CSR matrix, the
    [pattern](glossary.md#pattern), with a row for each query. In the shapes, B is the
    batch size, H and Hk count the query heads and the key heads, Sq and Sk count the
    queries and the keys, and D and Dv are the head sizes.

    In each head, row i of `out` is `softmax(scale * q·k) v` over the keys in
    `columns[offsets[i] : offsets[i + 1]]`. Query head h uses key head `h / (H / Hk)`, as
    in grouped-query attention. A row's columns may come in any order, and a repeated
    column counts each time. The column -1 is skipped, and entries of `columns` that no
    row covers are never read.

    | Clause | Meaning |
    |---|---|
    | `key_padding_mask(%m : type)` | Leaves out key c of batch b where `m[b, c]` is 0. |
    | `attn_mask(%a : type)` | Leaves out key c for row i where `a[i, c]` is 0. |
    | `causal` | Leaves out key c for row i where `c > i + Sk - Sq`. |
    | `scale(0.125)` | The factor on the scores. The default is `1 / sqrt(D)`. |
    | `softcap(50.0)` | With the cap c, each scaled score z becomes `c * tanh(z / c)`. |
    | `sinks(%s : type)` | Gives each row of head h one more score, `s[h]`, which is neither scaled nor capped. It counts in the softmax's sum and has no value. `lse` leaves it out. |
    | `block(64)` | Makes the pattern block-sparse: each row stands for that many queries, and each column for that many keys. The last blocks are clipped to Sq and Sk. |

    Masks only keep or drop keys: their values are never added to a score. A row that is
    left with no key gives zeros in `out`, and -inf in `lse` (the log-sum-exp). A key that
    no row lists, or that `key_padding_mask` drops, has no effect even if it holds NaN.
    Any other key or value that is not finite may affect all the rows that use its key
    head.

    Sums are accumulated in f32 (f64 for f64 inputs), and rounded once at the end. On
    tensor cores, the probabilities are rounded to the inputs' type before they multiply
    `v`, and a probability below 2^-126 counts as 0. `lse` always comes from the unrounded
    probabilities. The dot product `q·k` is such a sum too, so it must be finite before it
    is scaled. So must the weighted sum of values, before it is divided by the sum of weights.

    Faults: a column that names no key or block, other than -1, is skipped. An offset
    outside `[0, nnz]` is clamped, where nnz is the last size of `columns`. A row whose
    end precedes its start is empty.

    It is also a fault if a float mask holds -inf, or a number of -10000 or less, because
    such an [additive entry](glossary.md#additive-entry) was meant to be added to the
    scores. That limit is rounded to the mask's type, so it is -9984 in bf16. Like any
    entry that is not 0, an additive entry keeps its key. If there is at least one query,
    the op reads the whole float mask to find such entries, whatever the pattern lists. A
    mask of i1 or of integers saves that work.

    Constraints:

    - (C1) `q`, `k` and `v` have rank 4, and one element type.
    - (C2) Their shapes are `[B, H, Sq, D]`, `[B, Hk, Sk, D]` and
      `[B, Hk, Sk, Dv]`. Where `k` and `v` both have a static 1 for B, all batches share
      that pool of keys.
    - (C3) Hk divides H.
    - (C4) D and Dv are from 1 to 1024.
    - (C5) `offsets` is `[B, H, Sq + 1]` and `columns` is `[B, H, nnz]`. Where
      both have a static 1 for B or for H, all batches or heads share a pattern.
      Both may have Hk for H, and then the heads of a key head share one.
      With `block(n)`, Sq stands for `ceil(Sq / n)`.
    - (C6) `key_padding_mask` is `[B, Sk]`.
    - (C7) `attn_mask` is `[Sq, Sk]`.
    - (C8) `out` is `[B, H, Sq, Dv]`, with the element type of `q`.
    - (C9) `lse` is `[B, H, Sq]`, in f64 for f64 inputs and else in f32.
    - (C10) `block` is 16, 32, 64 or 128.
    - (C14) `softcap` is from 1e-30 to 1e30.
    - (C15) `sinks` is `[H]`, in f32.
  }];
  let arguments = !con(forwardOperands, clauses, sinks);
  let results = (outs
    Res<Pluck_FloatTensor, "the weighted sums of values">:$out,
    Res<Optional<Pluck_FloatTensor>,
        "optional: the natural log of each row's sum of `exp(scale * q·k)`">:$lse);
  let assemblyFormat = "$q `,` $k `,` $v `,` $offsets `,` $columns oilist(" #
    clausesFormat # ")" # typesFormat # "`->` type($out) (`,` type($lse)^)?";
  let builders = [
    OpBuilder<(ins "Value":$q, "Value":$k, "Value":$v, "Value":$offsets,
      "Value":$columns, CArg<"const AttentionClauses &", "{}">:$clauses)>];
  let extraClassDeclaration = [{
    enum Fault : uint8_t { BadOffset, BadColumn, BadPaddingMask, BadAttnMask };
    static constexpr int64_t kMaxHeadSize = 1024;
  }];
}

def Pluck_SparseAttentionGradOp
    : Pluck_AttentionOperator<"sparse_attention_grad"> {
  let summary = "The gradients of sparse attention for q, k and v";
  let description = [{
    ```mlir
    %dq, %dk, %dv = pluck.sparse_attention_grad %q, %k, %v, %offsets, %columns,
        %out, %lse, %d_out causal
        : tensor<2x4x128x64xf32>, tensor<2x4x128x64xf32>, tensor<2x4x128x64xf32>,
          tensor<2x4x129xi32>, tensor<2x4x?xi32>,
          tensor<2x4x128x64xf32>, tensor<2x4x128xf32>, tensor<2x4x128x64xf32>
        -> tensor<2x4x128x64xf32>, tensor<2x4x128x64xf32>, tensor<2x4x128x64xf32>
    ```

    The op is the backward pass of `pluck.sparse_attention`. It takes that op's operands,
    clauses and both results, and `d_out`, the gradient of `out`. It recomputes the
    probabilities from `lse`. A row with no key gets zeros in `dq`. A key that no row
    lists, or that `key_padding_mask` drops, gets zeros in `dk` and `dv`, whatever it
    holds.

    If the loss also depends on `lse`, the clause `lse_grad(%g : type)` gives the gradient
    of `lse`. Its entry for a row with no key is ignored.

    With a pool of keys, `dk` and `dv` are sums over all batches. The gradient of `sinks` needs
    no key, so the op leaves it out. For head h it is the sum over that head's rows of
    `-sigmoid(sinks[h] - lse) * dot(out, d_out)`.

    The rounding of `lse` limits the accuracy: each probability may have a relative error
    of a few units in the last place of its row's `lse`. In f32 that error reaches 1%
    where scores are about 30000. The rounding of `out` passes into `dq` and `dk` too,
    which shows in f16 and bf16 where a row has few keys.

    Faults: those of `pluck.sparse_attention`. Where offsets decrease, the results' values
    are unspecified.

    Constraints:
    - (C1) to (C10), (C14) and (C15) are those of `pluck.sparse_attention`.
    - (C11) `d_out` has the shape and element type of `out`.
    - (C12) `dq`, `dk` and `dv` have the shapes and element type of `q`, `k` and
      `v`.
    - (C13) `lse_grad` has the shape and element type of `lse`.
  }];
  let arguments = !con(forwardOperands, (ins
    Arg<Pluck_FloatTensor, "the forward op's result">:$out,
    Arg<Pluck_FloatTensor, "the forward op's log-sum-exp of each row">:$lse,
    Arg<Pluck_FloatTensor, "the gradient of `out`">:$d_out), clauses, (ins
    Arg<Optional<Pluck_FloatTensor>, "the gradient of `lse`">:$lse_grad), sinks);
  let results = (outs
    Res<Pluck_FloatTensor, "the gradient of `q`">:$dq,
    Res<Pluck_FloatTensor, "the gradient of `k`">:$dk,
    Res<Pluck_FloatTensor, "the gradient of `v`">:$dv);
  let assemblyFormat = [{
    $q `,` $k `,` $v `,` $offsets `,` $columns `,` $out `,` $lse `,` $d_out
    oilist(`lse_grad` `(` $lse_grad `:` type($lse_grad) `)` |
  }] # clausesFormat # ")" # typesFormat # [{
    `,` type($out) `,` type($lse) `,` type($d_out)
    `->` type($dq) `,` type($dk) `,` type($dv)
  }];
  let builders = [
    OpBuilder<(ins "Value":$q, "Value":$k, "Value":$v, "Value":$offsets,
      "Value":$columns, "Value":$out, "Value":$lse, "Value":$dOut,
      CArg<"const AttentionClauses &", "{}">:$clauses,
      CArg<"Value", "{}">:$lseGrad)>];
}

def Pluck_SelectedAttentionOp : Pluck_Operator<"selected_attention"> {
  let summary = "Attends to a list of keys for each query, as in a step of decoding";
  let description = [{
    ```mlir
    %out, %lse = pluck.selected_attention %q, %k, %v, %indices softcap(50.0)
        : tensor<?x32x1x128xbf16>, tensor<1x8x?x128xbf16>, tensor<1x8x?x128xbf16>,
          tensor<?x1x1x2048xi32>
        -> tensor<?x32x1x128xbf16>, tensor<?x32x1xf32>
    ```

    The op is `pluck.sparse_attention` on lists of one length, such as those that
    `pluck.top_k` writes. Query i of head h in batch b attends to the keys
    `indices[b, h / (H / G), i]` of key head `h / (H / Hk)`. A list may come in any order,
    and a repeated index counts each time. The index -1 is padding, anywhere in a list. A
    list without a key gives zeros in `out`, and -inf in `lse`. A key that no list names has
    no effect, whatever it holds.

    The clauses `scale`, `softcap` and `sinks` and the rounding are those of
    `pluck.sparse_attention`. As there, `lse` may be left out. The op has no gradient.

    `k` and `v` may be slices, transposes and reshapes of one cache. They are read where they
    lie, as long as each dimension has one stride and the last is contiguous.
    If `v` is the first Dv columns of `k`, as in
    latent attention, tensor cores load each key once.

    Faults: an index outside the keys, other than -1, is skipped.

    Constraints:

    - (C1) `q`, `k` and `v` have rank 4, and one element type.
    - (C2) Their shapes are `[B, H, Sq, D]`, `[B, Hk, Sk, D]` and
      `[B, Hk, Sk, Dv]`. Where `k` and `v` both have a static 1 for B, all batches share
      that pool of keys.
    - (C3) Hk divides H.
    - (C4) D and Dv are from 1 to 1024.
    - (C5) `indices` is `[B, G, Sq, n]`, in i32 or i64, where G is 1, Hk or H.
    - (C6) `softcap` is from 1e-30 to 1e30.
    - (C7) `sinks` is `[H]`, in f32.
    - (C8) `out` is `[B, H, Sq, Dv]`, with the element type of `q`.
    - (C9) `lse` is `[B, H, Sq]`, in f64 for f64 inputs and else in f32.
  }];
  let arguments = (ins
    Arg<Pluck_FloatTensor, "the queries">:$q,
    Arg<Pluck_FloatTensor, "the keys">:$k,
    Arg<Pluck_FloatTensor, "the values">:$v,
    Arg<Pluck_IndexTensor, "the keys of each query">:$indices,
    Arg<Optional<Pluck_FloatTensor>, "one more score for each head">:$sinks,
    OptionalAttr<F64Attr>:$scale,
    OptionalAttr<F64Attr>:$softcap);
  let results = (outs
    Res<Pluck_FloatTensor, "the weighted sums of values">:$out,
    Res<Optional<Pluck_FloatTensor>,
        "optional: the natural log of each row's sum of weights, without its sink's">:$lse);
  let assemblyFormat = !strconcat("$q `,` $k `,` $v `,` $indices oilist(", Pluck_ScoreClauses, [{
    ) attr-dict `:` type($q) `,` type($k) `,` type($v) `,` type($indices)
    `->` type($out) (`,` type($lse)^)?
  }]);
  let builders = [
    OpBuilder<(ins "Value":$q, "Value":$k, "Value":$v, "Value":$indices,
      CArg<"const SelectedAttentionClauses &", "{}">:$clauses)>];
  let extraClassDeclaration = [{
    enum Fault : uint8_t { BadIndex };
  }];
}

def Pluck_CSRPatternOp : Pluck_Op<"csr_pattern", [Pure, InferTypeOpAdaptor]> {
  let summary = "Gives the stored positions of a `sparse_tensor` matrix as a pattern for attention";
  let description = [{
    ```mlir
    #CSR = #sparse_tensor.encoding<{
      map = (i, j) -> (i : dense, j : compressed), posWidth = 32, crdWidth = 32}>
    %offsets, %columns = pluck.csr_pattern %p
        : tensor<128x128xf32, #CSR> -> tensor<1x1x129xi32>, tensor<1x1x?xi32>
    ```

    The op lets `pluck.sparse_attention` take its pattern from a `sparse_tensor` matrix.
    The results are the matrix's own positions and coordinates, so nothing is copied.
    All batches and heads share the pattern. Every stored entry counts, even if its
    value is 0: the values are never read.

    In the generated C, in `pluck-run` and in Python, an argument that is such a matrix
    becomes three tensors of rank 1, in the order of upstream's `--sparse-assembler`:
    positions, coordinates and values. In a program that Pluck compiles whole, the
    matrix must be an argument or the result of `sparse_tensor.assemble`, and only this
    op and `tensor.dim` may use it.

    Constraints:

    - (C1) `matrix` has rank 2 and a static shape.
    - (C2) Its encoding is CSR: dense rows, then compressed columns, and no slice.
    - (C3) `posWidth` and `crdWidth` are each 32 or 64. The default, `index`, counts as 64.
    - (C4) `offsets` is `[1, 1, rows + 1]` and `columns` is `[1, 1, ?]`, in integers of
      those widths.
  }];
  let arguments = (ins Arg<AnyRankedTensor, "a matrix in CSR form">:$matrix);
  let results = (outs
    Res<Pluck_IndexTensor, "where each row starts in `columns`">:$offsets,
    Res<Pluck_IndexTensor, "the columns of all rows">:$columns);
  let assemblyFormat = [{
    $matrix attr-dict `:` type($matrix) `->` type($offsets) `,` type($columns)
  }];
  let hasVerifier = 1;
}

#endif // PLUCK_DIALECT_PLUCK_IR_ATTENTIONOPS_TD
