//===- PluckBase.td - The dialect and its base classes --------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_DIALECT_PLUCK_IR_PLUCKBASE_TD
#define PLUCK_DIALECT_PLUCK_IR_PLUCKBASE_TD

include "mlir/IR/OpBase.td"

def Pluck_Dialect : Dialect {
  let name = "pluck";
  let cppNamespace = "::mlir::pluck";
  let summary = "The irregular operators of large models";
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::tensor::TensorDialect"
  ];
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
  let extraClassDeclaration = [{
  private:
    // Each is defined in its family's source file.
    void registerAttentionOps();
    void registerBagOps();
    void registerBytecodeInterface();
    void registerDispatchOps();
    void registerEmbeddingOps();
    void registerHostOps();
    void registerMoEOps();
    void registerProgramAttrs();
    void registerSampleOps();
    void registerTopKOps();
  }];
}

class Pluck_Op<string mnemonic, list<Trait> traits = []>
    : Op<Pluck_Dialect, mnemonic, traits>;

class Pluck_TensorOf<list<Type> elements>
    : RankedTensorOf<elements,
        [CPred<"::mlir::pluck::isPlainTensor($_self)">],
        "dense tensor (of rank 8 at most)">;

def Pluck_Float : AnyTypeOf<[F16, BF16, F32, F64], "f16, bf16, f32 or f64">;
def Pluck_Index : AnyTypeOf<[I32, I64], "i32 or i64">;
def Pluck_Bits : Type<CPred<"::mlir::pluck::isCopyable($_self)">,
                      "8-, 16-, 32- or 64-bit integer or float">;
def Pluck_SignedInteger : AnyTypeOf<
    [I8, I16, I32, I64, SI8, SI16, SI32, SI64], "signed integer">;

def Pluck_FloatTensor : Pluck_TensorOf<[Pluck_Float]>;
def Pluck_IndexTensor : Pluck_TensorOf<[Pluck_Index]>;
def Pluck_AnyTensor : Pluck_TensorOf<[Pluck_Bits]>;
def Pluck_MaskTensor : Pluck_TensorOf<[I1, Pluck_Bits]>;
def Pluck_ScoreTensor
    : Pluck_TensorOf<[Pluck_Float, Pluck_SignedInteger]>;

#endif // PLUCK_DIALECT_PLUCK_IR_PLUCKBASE_TD
