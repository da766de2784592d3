//===- MoEOps.td - Mixture of experts -------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_MOEOPS_TD
#define PLUCK_DIALECT_PLUCK_IR_MOEOPS_TD

include "pluck/Dialect/Pluck/IR/EmbeddingClauses.td"

def Pluck_MoEGateOp : Pluck_Operator<"moe_gate"> {
  let summary = "Chooses each token's experts and their weights";
  let description = [{
    ```mlir
    %weights, %experts = pluck.moe_gate %logits k(8) score(sigmoid)
        bias(%b : tensor<256xf32>) groups(8) keep_groups(4) renormalize scale(2.5)
        : tensor<?x256xf32> -> tensor<?x8xf32>, tensor<?x8xi32>
    ```

    The op is the router of a mixture-of-experts (MoE) layer: for each of T tokens, it
    chooses k of the E experts. The tokens may have any shape, such as `[batch, length]`.
    Each such pair of a token and an expert is a
    [choice](glossary.md#choice).

    The op lists the k experts with the largest logits, best first, and compares as
    `pluck.top_k` does: NaN is largest, and the lower index wins a tie. The experts are
    distinct and in range whatever the logits hold.

    An expert's weight is its score s, which is computed from the logits in f32.
    A score is accurate to about 1 part in 10^5, and a subnormal score is
    not flushed to 0.
    A token whose logits are all -inf gets scores of 0.

    | Clause | Meaning |
    |---|---|
    | `score(softmax)`, `score(sigmoid)`, `score(sqrt_softplus)` | How logits become scores. The default is softmax. The last is the square root of `log(1 + exp(logit))`. |
    | `bias(%b : type)` | Ranks the experts by `s + b` instead of the logit. The weights are still s. |
    | `groups(8) keep_groups(4)` | Splits the experts into 8 equal groups, and chooses only from the best 4. With `bias`, a group is ranked by the sum of its two largest `s + b`. Without it, a group is ranked by its largest logit. |
    | `renormalize` | Divides a token's weights by their sum. Tiny scores keep their ratios, but if their sum rounds to 0 in f32, the weights are zeros. |
    | `scale(2.5)` | Multiplies the weights, after any renormalization. |

    Constraints:
    - (C1) `logits` is `[..., E]`, and E is at most 2048.
    - (C2) `bias` is `[E]`.
    - (C3) `groups` is positive and divides E. `keep_groups` needs `groups`. It is
      from 1 to `groups`, and equals `groups` by default.
    - (C4) With `bias`, a group has at least two experts.
    - (C5) k is from 0 to the number of experts in the groups that are kept.
    - (C6) `weights` and `experts` are `[..., k]`, with the leading sizes of `logits`.
  }];
  let arguments = (ins
    Arg<Pluck_FloatTensor, "a logit for each token and expert">:$logits,
    Arg<Optional<Pluck_FloatTensor>, "what is added to each expert's score">:$bias,
    I64Attr:$k,
    DefaultValuedAttr<Pluck_Score, "Score::Softmax">:$score,
    OptionalAttr<I64Attr>:$groups,
    OptionalAttr<I64Attr>:$keep_groups,
    UnitAttr:$renormalize,
    OptionalAttr<F64Attr>:$scale);
  let results = (outs
    Res<Pluck_FloatTensor, "the weight of each choice">:$weights,
    Res<Pluck_IndexTensor, "each token's experts">:$experts);
  let assemblyFormat = [{
    $logits `k` `(` $k `)`
    oilist(`score` `(` $score `)`
      | `bias` `(` $bias `:` type($bias) `)`
      | `groups` `(` $groups `)`
      | `keep_groups` `(` $keep_groups `)`
      | `renormalize` $renormalize
      | `scale` `` custom<FloatClause>($scale))
    attr-dict `:` type($logits) `->` type($weights) `,` type($experts)
  }];
  let builders = [
    OpBuilder<(ins "Value":$logits, "int64_t":$k,
      CArg<"const GateClauses &", "{}">:$clauses)>];
  let extraClassDeclaration = [{
    static constexpr int64_t kMaxExperts = 2048;
  }];
}

def Pluck_MoEDispatchOp : Pluck_Operator<"moe_dispatch", [AttrSizedOperandSegments]> {
  let summary = "Copies each token to a row for each of its experts";
  let description = [{
    ```mlir
    %rows, %slots, %per_expert = pluck.moe_dispatch %tokens, %experts num_experts(256)
        : tensor<?x7168xbf16>, tensor<?x8xi32>
        -> tensor<?x7168xbf16>, tensor<?x8xi32>, tensor<256xi32>
    ```

    The op groups tokens by expert, so that each expert's input is a contiguous range of
    rows. It sorts the T × K choices by expert, with a stable sort. Choice (t, j) gets the
    row number `slots[t, j]`, its [slot](glossary.md#slot), and
    `rows[slots[t, j]] = tokens[t]`. The expert -1 drops a choice, whose slot is then -1.
    Rows that no choice gets are filled with zero bits.

    | Clause | Meaning |
    |---|---|
    | `num_experts(256)` | Required. It gives E, the number of experts. |
    | `align(128)` | With `align(n)`, each expert's rows start at a multiple of n: the sum of the earlier experts' counts, each rounded up to a multiple of n. `per_expert` is not rounded. |
    | `tail(any)` | Leaves all unused rows unwritten, including those between experts. The default is `tail(zero)`. |
    | `scales(%s : type)` | Copies the rows of `s`, such as quantization scales, in the same way into a fourth result. |
    | `expert_map(%m : type)` | For a device that holds only some of the experts. A choice e goes to the local expert `m[e]`, and is dropped where that is -1. E counts the local experts. |
    | `quantize(128)` | Writes the rows as `f8E4M3FN`, and a scale for each group of 128 elements into a fourth result. |

    With `quantize`, the tokens are read as f32. A group's scale is
    `max(largest magnitude, 1e-10) / 448`. An element x becomes `x / scale`, clamped to ±448
    and rounded to nearest even. A row's last group may be short. A NaN makes its group's
    scale and elements NaN, and an infinity makes the scale infinite and itself NaN.

    Faults: an expert outside `[0, E)`, other than -1, is a fault and drops its choice. With
    `expert_map` that holds for the map's entries that are chosen, and a choice must be an
    index of the map, or -1.

    Constraints:
    - (C1) `tokens` is `[T, H]` and `experts` is `[T, K]`.
    - (C2) `num_experts` is from 0 to 2^31 - 1, and `align` from 1 to 65536.
    - (C3) `rows` is `[A, H]`, with the element type of `tokens` unless they are quantized.
      A is T × K, plus E × (n - 1) with `align(n)`.
    - (C4) `slots` is `[T, K]`.
    - (C5) `per_expert` is `[E]`.
    - (C6) `scales` is `[T]`, `[T, S]` or `[T, S, 2]`.
    - (C7) `row_scales` is present if and only if `scales` or `quantize` is. It is like
      `scales`, with A in place of T. With `quantize(g)` it is `[A, ceil(H / g)]`, in f32.
    - (C8) If `slots` or `per_expert` is i32, A is at most 2^31 - 1.
    - (C9) `expert_map` has rank 1.
    - (C10) `quantize` is a power of two from 16 on. It excludes `scales`, and needs tokens
      of f16, bf16, f32 or f64.
  }];
  let arguments = (ins
    Arg<Pluck_AnyTensor, "a row for each token">:$tokens,
    Arg<Pluck_IndexTensor, "each token's experts">:$experts,
    Arg<Optional<Pluck_AnyTensor>, "data that is copied with each token">:$scales,
    Arg<Optional<Pluck_IndexTensor>, "the local number of each expert">:$expert_map,
    I64Attr:$num_experts,
    DefaultValuedAttr<I64Attr, "1">:$align,
    DefaultValuedAttr<Pluck_Tail, "Tail::Zero">:$tail,
    OptionalAttr<I64Attr>:$quantize);
  let results = (outs
    Res<Pluck_AnyTensor, "the copies, grouped by expert">:$rows,
    Res<Pluck_IndexTensor, "the row number of each choice">:$slots,
    Res<Pluck_IndexTensor, "the number of rows for each expert">:$per_expert,
    Res<Optional<Pluck_AnyTensor>, "the scales of each row">:$row_scales);
  let assemblyFormat = [{
    $tokens `,` $experts `num_experts` `(` $num_experts `)`
    oilist(`scales` `(` $scales `:` type($scales) `)`
      | `expert_map` `(` $expert_map `:` type($expert_map) `)`
      | `quantize` `(` $quantize `)`
      | `align` `(` $align `)`
      | `tail` `(` $tail `)`)
    attr-dict `:` type($tokens) `,` type($experts) `->` type($rows) `,`
    type($slots) `,` type($per_expert) (`,` type($row_scales)^)?
  }];
  let builders = [
    OpBuilder<(ins "Value":$tokens, "Value":$experts, "int64_t":$numExperts,
      CArg<"const MoEDispatchClauses &", "{}">:$clauses)>];
  let extraClassDeclaration = [{
    enum Fault : uint8_t { BadExpert, BadLocalExpert };
  }];
}

def Pluck_MoEReRoutingOp : Pluck_Operator<"moe_re_routing"> {
  let summary = "Regroups received tokens by expert";
  let description = [{
    ```mlir
    %routed, %index, %per_expert = pluck.moe_re_routing %tokens, %counts
        : tensor<?x7168xbf16>, tensor<2x16xi64>
        -> tensor<?x7168xbf16>, tensor<?xi32>, tensor<16xi64>
    ```

    With expert parallelism, a device receives its tokens from an all-to-all, sorted by
    the rank that sent them and then by expert. So `tokens` consists of runs of rows, and
    the run from rank r for expert e has `counts[r, e]` rows. The op sorts the runs by
    expert and then by rank. Rows keep their order inside a run.

    | Clause | Meaning |
    |---|---|
    | `idx_type(gather)` | `routed[i] = tokens[index[i]]`. The default. |
    | `idx_type(scatter)` | `routed[index[i]] = tokens[i]`. |
    | `cumulative` | `per_expert` holds the inclusive prefix sum of the experts' counts. |
    | `scales(%s : type)` | Moves the rows of `s` in the same way, into a fourth result. |
    | `tail(any)` | Leaves the unused rows of `routed` and `routed_scales` unwritten. The default is `tail(zero)`. |

    The counts may add up to fewer rows than `tokens` has. The remaining rows of `routed`
    and `routed_scales` are then zero bits, and their entries in `index` are -1.

    Faults: a negative count is read as 0. If the counts add up to more rows than `tokens`
    has, the runs are cut off at its end. `per_expert` counts only the rows that were
    moved.

    Constraints:

    - (C1) `tokens` has rank 2: `[A, H]`.
    - (C2) `counts` has rank 2: `[R, E]`.
    - (C3) `routed` has the shape and element type of `tokens`.
    - (C4) `index` is `[A]`.
    - (C5) `per_expert` is `[E]`, with the element type of `counts`.
    - (C6) `scales` is `[A]`, `[A, S]` or `[A, S, 2]`.
    - (C7) `routed_scales` is present if and only if `scales` is, and has the same
      shape and element type.
    - (C8) If `index` or `counts` is i32, A is at most 2^31 - 1.
  }];
  let arguments = (ins
    Arg<Pluck_AnyTensor, "the rows, as they were received">:$tokens,
    Arg<Pluck_IndexTensor, "the number of rows from each rank for each expert">:$counts,
    Arg<Optional<Pluck_AnyTensor>, "data that moves with each row">:$scales,
    DefaultValuedAttr<Pluck_IdxType, "IdxType::Gather">:$idx_type,
    UnitAttr:$cumulative,
    DefaultValuedAttr<Pluck_Tail, "Tail::Zero">:$tail);
  let results = (outs
    Res<Pluck_AnyTensor, "the rows, grouped by expert">:$routed,
    Res<Pluck_IndexTensor, "the permutation">:$index,
    Res<Pluck_IndexTensor, "the number of rows for each expert">:$per_expert,
    Res<Optional<Pluck_AnyTensor>, "the scales, in the new order">:$routed_scales);
  let assemblyFormat = [{
    $tokens `,` $counts
    oilist(`scales` `(` $scales `:` type($scales) `)`
      | `idx_type` `(` $idx_type `)`
      | `cumulative` $cumulative
      | `tail` `(` $tail `)`)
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

def Pluck_MoECombineOp : Pluck_Operator<"moe_combine", [], /*hasProperties=*/false> {
  let summary = "Sums the experts' rows for each token";
  let description = [{
    ```mlir
    %out = pluck.moe_combine %rows, %slots weights(%w : tensor<?x8xf32>)
        : tensor<?x7168xbf16>, tensor<?x8xi32> -> tensor<?x7168xbf16>
    ```

    The op is the last step of an MoE layer: it gathers the experts' output rows through
    the `slots` of `pluck.moe_dispatch`. `out[t]` is the sum of
    `weights[t, j] * rows[slots[t, j]]` over j, added in the order of j. The weights are 1
    by default. The slot -1 adds nothing, whatever its weight, and rows that no slot names
    are never read. Sums are accumulated in f32 (f64 for f64 rows), and rounded once.

    Faults: a slot outside `[0, A)`, other than -1, is a fault and adds nothing.

    Constraints:
    - (C1) `rows` is `[A, H]` and `slots` is `[T, K]`.
    - (C2) `weights` is `[T, K]`.
    - (C3) `out` is `[T, H]`, with the element type of `rows`.
  }];
  let arguments = !con((ins
    Arg<Pluck_FloatTensor, "the experts' results">:$rows,
    Arg<Pluck_IndexTensor, "the row number of each choice">:$slots), Pluck_WeightsClause.args);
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

    The op computes the gradient of `pluck.moe_combine` with respect to `rows`. Row r of
    the result is the sum of `weights[t, j] * grad[t]` over all (t, j) with
    `slots[t, j] = r`, or zeros if there are none. The clause `rows` gives the number of
    rows A, as a literal or an SSA value. Faults are as in `pluck.moe_combine`.

    Constraints:
    - (C1) `grad` is `[T, H]`. `slots` and `weights` are `[T, K]`.
    - (C2) `rows` is not negative.
    - (C3) `d_table` is `[A, H]`, with the element type of `grad`.
  }];
  let arguments = !con((ins
    Arg<Pluck_FloatTensor, "the gradient of each token's result">:$grad,
    Arg<Pluck_IndexTensor, "the row number of each choice">:$slots),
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

    The op computes the gradient of `pluck.moe_combine` with respect to `weights`.
    `d_weights[t, j]` is the dot product of `grad[t]` and `rows[slots[t, j]]`, or 0 if the
    slot names no row. Faults are as in `pluck.moe_combine`.

    Constraints:
    - (C1) `grad` is `[T, H]` and `slots` is `[T, K]`.
    - (C2) `rows` is `[A, H]`, with the element type of `grad`.
    - (C3) `d_weights` is `[T, K]`, of any float type.
  }];
  let arguments = (ins
    Arg<Pluck_FloatTensor, "the gradient of each token's result">:$grad,
    Arg<Pluck_FloatTensor, "the experts' results">:$rows,
    Arg<Pluck_IndexTensor, "the row number of each choice">:$slots);
  let results = (outs Res<Pluck_FloatTensor, "the gradient of each weight">:$d_weights);
  let assemblyFormat = [{
    $grad `,` $rows `,` $slots
    attr-dict `:` type($grad) `,` type($rows) `,` type($slots) `->` type($d_weights)
  }];
  let builders = [
    OpBuilder<(ins "Value":$grad, "Value":$rows, "Value":$slots, "FloatType":$weightType)>];
}

#endif // PLUCK_DIALECT_PLUCK_IR_MOEOPS_TD
