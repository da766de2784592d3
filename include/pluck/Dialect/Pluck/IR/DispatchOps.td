//===- DispatchOps.td - The input of the kernel emitters ------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_DISPATCHOPS_TD
#define PLUCK_DIALECT_PLUCK_IR_DISPATCHOPS_TD

include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "pluck/Dialect/Pluck/IR/PluckBase.td"

def Pluck_DispatchOp : Pluck_Op<"dispatch", [
    AttrSizedOperandSegments, DestinationStyleOpInterface,
    RecursiveMemoryEffects, DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "A public op in destination-passing style (internal)";
  let description = [{
    Computes the op named `kind`, on tensors or on dense memrefs. `inputs` are
    that op's operands, `clauses` are its properties, and `outputs` receive its
    results. An op that updates a table finds it in its first output, and
    takes only sizes from its first input.

    The `load` region rewrites each element of the first input as it is read,
    and the `store` region each element of the first output as it is written.
    Each takes the element and its indices, and yields an element of the same
    type. They may use scalars from outside, and read elements of outside
    tensors. Only `pluck.top_k` takes regions.
  }];
  let arguments = (ins
    StrAttr:$kind,
    DictionaryAttr:$clauses,
    Arg<Variadic<AnyTypeOf<[AnyRankedTensor, AnyMemRef, Index, F32]>>,
        "the public op's operands">:$inputs,
    Arg<Variadic<AnyTypeOf<[AnyRankedTensor, AnyMemRef]>>,
        "a destination for each of its results">:$outputs);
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

    bool updatesTable() {
      return OperationName(getKind(), getContext()).hasTrait<UpdatesTable>();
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

def Pluck_YieldOp : Pluck_Op<"yield", [
    Pure, ReturnLike, Terminator, HasParent<"DispatchOp">]> {
  let summary = "Ends a region of a dispatch (internal)";
  let arguments = (ins Arg<AnyType, "the rewritten element">:$element);
  let assemblyFormat = "$element attr-dict `:` type($element)";
}

#endif // PLUCK_DIALECT_PLUCK_IR_DISPATCHOPS_TD
