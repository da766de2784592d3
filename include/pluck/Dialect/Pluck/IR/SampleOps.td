//===- SampleOps.td - Sampling --------------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_SAMPLEOPS_TD
#define PLUCK_DIALECT_PLUCK_IR_SAMPLEOPS_TD

include "pluck/Dialect/Pluck/IR/Operator.td"

def Pluck_RowNumbers : Pluck_TensorOf<[F32]>;

def Pluck_SampleOp : Pluck_Operator<"sample", [AttrSizedOperandSegments]> {
  let summary = "Draws a token from each row of logits";
  let description = [{
    ```mlir
    %tokens, %cutoffs = pluck.sample %logits, %uniform temperature(%t : tensor<?xf32>)
        top_k(%k : tensor<?xi32>) top_p(%p : tensor<?xf32>) min_p(%m : tensor<?xf32>)
        : tensor<?x?xbf16>, tensor<?xf32> -> tensor<?xi32>, tensor<?xbf16>
    ```

    The op is a language model's last step. It holds no random state: `uniform` gives each
    row a number in `[0, 1)`, and the token follows from that. Each clause has one number
    for each row too, so the requests of a batch can differ. For a row x:

    1. The weights are `w = exp((x - max x) / temperature)`.
    2. An entry is kept if `w >= min_p`, and if it is at least the k-th largest.
    3. Of those, an entry stays if the kept entries that are strictly greater weigh less
       than `top_p` times all the kept ones. The largest always stays.
    4. The token is the first kept entry, by index, at which the running sum of the kept
       weights passes `uniform` times their total.

    Equal logits are thus kept or dropped together. The optional result `cutoffs` holds the
    least kept logit.

    | Clause | Default | Special values |
    |---|---|---|
    | `temperature` | 1 | 0 keeps only the largest logit, and gives its first entry. +inf weighs all entries alike. |
    | `top_k` | All | A k of 0 or less, or of n or more, keeps all. |
    | `top_p` | 1 | 1 drops nothing, and 0 keeps only the largest logit. |
    | `min_p` | 0 | |

    An entry of -inf is never kept, so that is how to mask one. Entries of +inf share all
    the weight.

    Weights are added in fixed point. In a row of up to 2^22 entries, the sums are right
    to within 1e-5 of the total. In a longer one the error may reach n² / 2^62. For one
    release and target, a row's results depend on that row's data alone: not on the batch,
    the row's alignment or the tuning.

    Faults: a NaN logit counts as -inf. A row with nothing above -inf gives the token -1,
    and a cutoff of -inf. A temperature that is negative or NaN counts as 0. `uniform` is
    clamped into `[0, 1)`, and `top_p` and `min_p` into `[0, 1]`, with NaN as 0.

    Constraints:
    - (C1) `logits` is `[B, n]`, and n is at most 2^31 - 1.
    - (C2) `uniform` and each clause are `[B]`.
    - (C3) `tokens` is `[B]`.
    - (C4) `cutoffs` is `[B]`, with the element type of `logits`.
  }];
  let arguments = (ins
    Arg<Pluck_FloatTensor, "a row of logits for each request">:$logits,
    Arg<Pluck_RowNumbers, "each row's random number">:$uniform,
    Arg<Optional<Pluck_RowNumbers>, "what each row's logits are divided by">:$temperature,
    Arg<Optional<Pluck_IndexTensor>, "how many entries each row keeps">:$top_k,
    Arg<Optional<Pluck_RowNumbers>, "the share of its weight that each row keeps">:$top_p,
    Arg<Optional<Pluck_RowNumbers>, "the least weight that each row keeps">:$min_p);
  let results = (outs
    Res<Pluck_IndexTensor, "the token of each row">:$tokens,
    Res<Optional<Pluck_FloatTensor>, "the least kept logit of each row">:$cutoffs);
  let assemblyFormat = [{
    $logits `,` $uniform
    oilist(`temperature` `(` $temperature `:` type($temperature) `)`
      | `top_k` `(` $top_k `:` type($top_k) `)`
      | `top_p` `(` $top_p `:` type($top_p) `)`
      | `min_p` `(` $min_p `:` type($min_p) `)`)
    attr-dict `:` type($logits) `,` type($uniform) `->` type($tokens)
    (`,` type($cutoffs)^)?
  }];
  let builders = [
    OpBuilder<(ins "Value":$logits, "Value":$uniform, "Type":$indexType,
      CArg<"const SampleClauses &", "{}">:$clauses)>];
  let extraClassDeclaration = [{
    enum Fault : uint8_t {
      NaNLogit, EmptyRow, BadUniform, BadTemperature, BadTopP, BadMinP
    };
  }];
}

#endif // PLUCK_DIALECT_PLUCK_IR_SAMPLEOPS_TD
