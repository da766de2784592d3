//===- DispatchOps.td - The input of the kernel emitters ------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_DIALECT_PLUCK_IR_INTERNAL_DISPATCHOPS_TD
#define PLUCK_LIB_DIALECT_PLUCK_IR_INTERNAL_DISPATCHOPS_TD

include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "pluck/Dialect/Pluck/IR/EmbeddingClauses.td"

def Pluck_DispatchOp : Pluck_Op<"dispatch", [
    AttrSizedOperandSegments, DestinationStyleOpInterface,
    RecursiveMemoryEffects, DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "A public op in destination-passing style (internal)";
  let description = [{
    Computes the op named `kind`, on tensors or on dense memrefs. `inputs` are
    that op's operands, `clauses` are its properties, and `outputs` receive its
    results. An op that updates a table, and perhaps a state, finds them in its
    outputs, and takes only sizes from its first inputs. For `pluck.sample`, a scalar may stand
    for a tensor that has that number in every row.

    The regions hold fused neighbours. They may use scalars from outside, and read
    elements of outside tensors.

    - `load` is for `pluck.top_k` and `pluck.sample`. It takes the indices of a score
      and yields it. The first input then gives only its sizes.
    - `store` is for `pluck.top_k` and `pluck.moe_combine`. It takes an element of
      each of the op's results and then their indices, and yields an element for
      each further output. Bit i of `softmaxes` asks for a softmax along the last
      dimension of output i, once it is written.

    Bit i of `unwritten` says that output i gives only its sizes.
  }];
  let arguments = (ins
    StrAttr:$kind,
    DictionaryAttr:$clauses,
    Arg<Variadic<AnyTypeOf<[AnyRankedTensor, AnyMemRef, Index, F32]>>,
        "the public op's operands">:$inputs,
    Arg<Variadic<AnyTypeOf<[AnyRankedTensor, AnyMemRef]>>,
        "a destination for each of its results, and then those of `store`">:$outputs,
    DefaultValuedAttr<I64Attr, "0">:$unwritten,
    DefaultValuedAttr<I64Attr, "0">:$softmaxes);
  let results = (outs
    Res<Variadic<AnyRankedTensor>, "the filled tensors">:$results);
  let regions = (region MaxSizedRegion<1>:$load, MaxSizedRegion<1>:$store);
  let assemblyFormat = [{
    $kind $clauses `ins` `(` $inputs `:` type($inputs) `)`
    `outs` `(` $outputs `:` type($outputs) `)`
    (`load` $load^)? (`store` $store^)? attr-dict (`->` type($results)^)?
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getOutputsMutable(); }

    /// The outputs that `store` fills.
    OperandRange getFusedOutputs() {
      return getOutputs().take_back(getStore().empty() ? 0 : getStore().front().back().getNumOperands());
    }
    bool writes(unsigned output) { return (getUnwritten() >> output & 1) == 0; }
    bool takesSoftmax(unsigned output) { return (getSoftmaxes() >> output & 1) != 0; }
    bool takesLoad() { return getKind() == "pluck.top_k" || getKind() == "pluck.sample"; }
    bool isAttention() {
      return getKind() == "pluck.selected_attention" || getKind() == "pluck.sparse_attention";
    }
    /// Whether its memrefs may be the strided ones of `pluck.view`.
    bool takesViews();

    /// How many of the first inputs come back as the outputs, with some rows changed.
    unsigned countUpdated() {
      bool updates = OperationName(getKind(), getContext()).hasTrait<UpdatesTable>();
      return updates ? getOutputs().size() : 0;
    }

    template <typename OpTy> bool computes() {
      return getKind() == OpTy::getOperationName();
    }

    /// The inputs and clauses, under the names that `OpTy` gives them.
    template <typename OpTy> typename OpTy::Adaptor getAs() {
      typename OpTy::template InferredProperties<OpTy> properties;
      if constexpr (OpTy::hasProperties()) {
        (void)OpTy::setPropertiesFromAttr(properties, getClauses(),
                                          [&] { return emitOpError(); });
        OpTy::populateDefaultProperties(OperationName(getKind(), getContext()),
                                        properties);
      }
      return {getInputs(), getClauses(), properties};
    }
  }];
}

def Pluck_BatchOp : Pluck_Op<"batch", [
    NoRegionArguments, NoTerminator, RecursiveMemoryEffects, SingleBlock]> {
  let summary = "Ops that share their launches (internal)";
  let description = [{
    The region holds the *members*, which are on memrefs and may run in any order. They
    are dispatches of one op on tables, or element ops that differ only in what they
    use from outside.
  }];
  let regions = (region SizedRegion<1>:$members);
  let assemblyFormat = "$members attr-dict";
  let hasRegionVerifier = 1;
}

def Pluck_StepOp : Pluck_Operator<"embedding_step", [
    AttrSizedOperandSegments, Pluck_UpdatesTable]> {
  let summary = "A sparse gradient and the update that it feeds, as one op (internal)";
  let description = [{
    The gradient is that of bags if there are `offsets`, and else that of a lookup. With
    a `state` the update is `pluck.embedding_adagrad`, whose rate is the scale. Without one
    it is `pluck.embedding_update` with `mode(add)`. `update_offset` is the update's
    `offset`, and the other clauses keep their names. The two ops' sizes have been checked.
  }];
  let arguments = !con((ins
    Arg<Pluck_FloatTensor, "the embedding table">:$table,
    Arg<Optional<Pluck_TensorOf<[F32]>>, "Adagrad's state">:$state,
    Arg<Pluck_FloatTensor, "the gradient of each bag, or of each id's row">:$grad,
    Arg<Pluck_IndexTensor, "the ids">:$ids,
    Arg<Optional<Pluck_IndexTensor>, "where each bag starts">:$offsets,
    Pluck_BagMode:$mode),
    Pluck_RowsClause.args, Pluck_WeightsClause.args, Pluck_OffsetClause.args,
    Pluck_PaddingClause.args, Pluck_FrequencyClause.args, (ins
    Arg<Optional<F32>, "the scale, if it is given as an SSA value">:$dynamic_scale,
    OptionalAttr<F64Attr>:$static_scale,
    OptionalAttr<F64Attr>:$eps,
    Arg<Optional<Index>, "the update's offset">:$update_offset));
  let results = (outs Res<Variadic<Pluck_FloatTensor>, "the new table and state">:$updated);
}

def Pluck_ScanOp : Pluck_Op<"scan", [
    DestinationStyleOpInterface, SingleBlock, RecursiveMemoryEffects,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "The running results of a combiner along one axis (internal)";
  let description = [{
    The first element of each row is copied. Each later one is what `combiner`
    yields for the result before it and the input's element. The operands are
    tensors or dense memrefs of one shape.
  }];
  let arguments = (ins
    Arg<AnyTypeOf<[AnyRankedTensor, AnyMemRef]>, "the rows">:$input,
    Arg<AnyTypeOf<[AnyRankedTensor, AnyMemRef]>, "the destination">:$output,
    I64Attr:$axis);
  let results = (outs Res<Variadic<AnyRankedTensor>, "the filled tensor">:$results);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = [{
    `along` $axis `ins` `(` $input `:` type($input) `)`
    `outs` `(` $output `:` type($output) `)` $combiner attr-dict (`->` type($results)^)?
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getOutputMutable(); }
  }];
}

def Pluck_InsertOp : Pluck_Op<"insert", [
    DestinationStyleOpInterface, SameVariadicOperandSize,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Overwrites a slice of a tensor, and touches nothing else (internal)";
  let description = [{
    The operands are tensors or dense memrefs of one rank. An earlier check must
    ensure that the slice lies within `whole`.
  }];
  let arguments = (ins
    Arg<AnyTypeOf<[AnyRankedTensor, AnyMemRef]>, "the new elements">:$slice,
    Arg<AnyTypeOf<[AnyRankedTensor, AnyMemRef]>, "the destination">:$whole,
    Arg<Variadic<I64>, "where the slice starts in each dimension">:$offsets,
    Arg<Variadic<I64>, "its step in each dimension">:$strides);
  let results = (outs Res<Optional<AnyRankedTensor>, "the changed tensor">:$result);
  let assemblyFormat = [{
    $slice `into` $whole `[` $offsets `]` `[` $strides `]` attr-dict
    `:` type($slice) `into` type($whole) (`->` type($result)^)?
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getWholeMutable(); }
  }];
}

def Pluck_KeepOp : Pluck_Op<"keep"> {
  let summary = "Has a tensor computed for the sake of its faults (internal)";
  let arguments = (ins Arg<AnyRankedTensor, "a tensor that nothing else reads">:$tensor);
  let assemblyFormat = "$tensor attr-dict `:` type($tensor)";
}

def Pluck_YieldOp : Pluck_Op<"yield", [
    Pure, ReturnLike, Terminator, ParentOneOf<["DispatchOp", "ScanOp"]>]> {
  let summary = "Ends a region of a dispatch or a scan (internal)";
  let arguments = (ins Arg<Variadic<AnyType>, "the elements">:$elements);
  let assemblyFormat = "$elements attr-dict `:` type($elements)";
}

def Pluck_ViewOp : Pluck_Op<"view", [Pure, AttrSizedOperandSegments]> {
  let summary = "Reads a tensor's buffer in another shape (internal)";
  let description = [{
    Without `strides` the result is dense, which makes this a reshape. `strides`
    has an offset and then a stride for each dimension, in elements from the start
    of the buffer.
  }];
  let arguments = (ins
    Arg<AnyRankedTensor, "the tensor whose buffer is read">:$source,
    Arg<Variadic<Index>, "every size of the result">:$sizes,
    Arg<Variadic<Index>, "none, or the offset and the strides">:$strides);
  let results = (outs Res<AnyRankedTensor, "the same memory">:$result);
  let assemblyFormat = [{
    $source `sizes` `[` $sizes `]` (`strides` `[` $strides^ `]`)? attr-dict
    `:` type($source) `to` type($result)
  }];
  let hasVerifier = 1;
}

def Pluck_JoinOp : Pluck_Op<"join", [Pure, AllTypesMatch<["first", "result"]>]> {
  let summary = "Puts the parts of a concatenation into one buffer (internal)";
  let description = [{
    Each operand fills its own elements of a `pluck.view` of an empty tensor, and those
    tensors have one shape. Bufferization gives them all the buffer of `first`, so a view of
    the result holds every part. A chain of results would say the same, but the time to
    analyze one grows with the cube of its length.
  }];
  let arguments = (ins
    Arg<AnyRankedTensor, "one part">:$first,
    Arg<Variadic<AnyRankedTensor>, "the other parts">:$others);
  let results = (outs Res<AnyRankedTensor, "`first`, in the shared buffer">:$result);
  let assemblyFormat = "$first (`,` $others^)? attr-dict `:` type($first) (`,` type($others)^)?";
}

def Pluck_FaultOp : Pluck_Op<"fault", [NoMemoryEffect, AllTypesMatch<["substitute", "result"]>]> {
  let summary = "Reports a fault from inside an element's computation (internal)";
  let description = [{
    Gives `substitute`, and reports the fault of its `pluck.fault_site` if it has
    one. It is never speculated, and is dropped if its result is unused.
  }];
  let arguments = (ins
    Arg<AnyType, "the result that the fault is stated to have">:$substitute,
    Arg<I64, "the position in the report">:$position,
    Arg<I64, "the value in the report">:$value);
  let results = (outs Res<AnyType, "the substitute">:$result);
  let assemblyFormat = "$substitute `at` $position `holds` $value attr-dict `:` type($result)";
}

#endif // PLUCK_LIB_DIALECT_PLUCK_IR_INTERNAL_DISPATCHOPS_TD
