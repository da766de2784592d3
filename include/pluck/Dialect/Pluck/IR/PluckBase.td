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
  let extraClassDeclaration = [{
  private:
    // Each is defined in its family's source file.
    void registerDispatchOps();
    void registerHostOps();
  }];
}

class Pluck_Op<string mnemonic, list<Trait> traits = []>
    : Op<Pluck_Dialect, mnemonic, traits>;

#endif // PLUCK_DIALECT_PLUCK_IR_PLUCKBASE_TD
