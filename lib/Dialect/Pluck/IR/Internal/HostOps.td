//===- HostOps.td - Internal ops that run on the host ---------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_DIALECT_PLUCK_IR_INTERNAL_HOSTOPS_TD
#define PLUCK_LIB_DIALECT_PLUCK_IR_INTERNAL_HOSTOPS_TD

include "mlir/IR/EnumAttr.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "pluck/Dialect/Pluck/IR/PluckBase.td"

def Pluck_RequireOp : Pluck_Op<"require"> {
  let summary = "Refuses a call whose sizes or scalars break a rule (internal)";
  let description = [{
    If `condition` is false, the generated function returns
    `PLUCK_BAD_ARGUMENT` before it launches anything. The error's text is the
    op's location and `message`, with `{0}` and `{1}` replaced by the first two
    `values`.
  }];
  let arguments = (ins
    Arg<I1, "whether the rule holds">:$condition,
    Arg<StrAttr, "the error's text">:$message,
    Arg<Variadic<Index>, "the numbers in the text">:$values);
  let assemblyFormat = [{
    $condition `,` $message (`(` $values^ `:` type($values) `)`)? attr-dict
  }];
  let hasCanonicalizeMethod = 1;
}

def Pluck_ListOp : Pluck_Op<"list", [Pure, TypesMatchWith<
    "requires as many items as its list has, of the list's type", "list", "items",
    "llvm::SmallVector<Type>(cast<ShapedType>($_self).getNumElements(), "
    "cast<ShapedType>($_self).getElementType())">]> {
  let summary = "A scalar or a buffer for each member of a batch (internal)";
  let arguments = (ins Arg<Variadic<AnyType>, "the members' values">:$items);
  let results = (outs
    Res<StaticShapeMemRefOf<[AnyType]>, "an array that only `pluck.pick` reads">:$list);
  let assemblyFormat = "$items attr-dict `:` type($list)";
}

def Pluck_PickOp : Pluck_Op<"pick", [NoMemoryEffect, TypesMatchWith<
    "requires the type of its list's items", "list", "item",
    "cast<ShapedType>($_self).getElementType()">]> {
  let summary = "One item of a `pluck.list` (internal)";
  let arguments = (ins
    Arg<MemRefRankOf<[AnyType], [1]>, "the list">:$list,
    Arg<I64, "the item's number">:$number);
  let results = (outs Res<AnyType, "the item">:$item);
  let assemblyFormat = "$list `[` $number `]` attr-dict `:` type($list)";
}

def Pluck_PutOp : Pluck_Op<"put"> {
  let summary = "Writes a scalar into the records of a shared launch (internal)";
  let arguments = (ins
    Arg<AnyType, "the scalar">:$value,
    Arg<AnyType, "an `llvm.alloca`, which the launch passes by value">:$records,
    Arg<I64, "the place, in bytes">:$place);
  let assemblyFormat = [{
    $value `into` $records `[` $place `]` attr-dict `:` type($value) `into` type($records)
  }];
}

// The C runtime has the same numbers.
def Pluck_CollectiveKind : I32EnumAttr<"CollectiveKind", "a kind of collective", [
    I32EnumAttrCase<"AllGather", 0, "all_gather">,
    I32EnumAttrCase<"AllToAll", 1, "all_to_all">,
    I32EnumAttrCase<"AllReduce", 2, "all_reduce">,
    I32EnumAttrCase<"ReduceScatter", 3, "reduce_scatter">]> {
  let cppNamespace = "::mlir::pluck";
}

def Pluck_CollectiveOp : Pluck_Op<"collective", [
    DestinationStyleOpInterface, DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "One call of NCCL or MPI (internal)";
  let description = [{
    `kind` is `all_gather`, `all_to_all`, `all_reduce` or `reduce_scatter`, or its number
    from 0 to 3. The last two sum integers over all devices. The members' pieces lie
    one after another, on tensors or dense memrefs. The ranks of the group are `first`
    plus each of `members`.
  }];
  let arguments = (ins
    Pluck_CollectiveKind:$kind,
    Arg<AnyTypeOf<[AnyRankedTensor, AnyMemRef]>, "what this device sends">:$input,
    Arg<AnyTypeOf<[AnyRankedTensor, AnyMemRef]>, "where it receives">:$output,
    Arg<I64, "the rank of the group's first member">:$first,
    DenseI64ArrayAttr:$members);
  let results = (outs Res<Variadic<AnyRankedTensor>, "the filled tensor">:$results);
  let assemblyFormat = [{
    custom<CollectiveKind>($kind) `among` $first `+` $members `ins` `(` $input `:` type($input) `)`
    `outs` `(` $output `:` type($output) `)` attr-dict (`->` type($results)^)?
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getOutputMutable(); }
  }];
}

#endif // PLUCK_LIB_DIALECT_PLUCK_IR_INTERNAL_HOSTOPS_TD
