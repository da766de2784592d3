//===- CAPI.cpp - The C API -----------------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Registration.h"
#include "mlir/CAPI/Support.h"
#include "mlir/CAPI/Wrap.h"
#include "pluck-c/Compile.h"
#include "pluck-c/Dialects.h"
#include "pluck/Dialect/Pluck/IR/PluckDialect.h"
#include "pluck/Pipelines/Compile.h"
#include "pluck/Pipelines/Registration.h"

using namespace mlir;

MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Pluck, pluck, pluck::PluckDialect)
DEFINE_C_API_PTR_METHODS(MlirPluckProgram, pluck::CompiledProgram)

void mlirPluckRegisterDialects(MlirDialectRegistry registry) {
  pluck::registerDialects(*unwrap(registry));
}

void mlirPluckRegisterPasses() { pluck::registerPasses(); }

MlirPluckProgram mlirPluckCompile(MlirModule module, MlirStringRef target,
                                  MlirStringRef prefix) {
  FailureOr<pluck::CompiledProgram> compiled = pluck::compile(
      unwrap(module), {unwrap(target).str(), unwrap(prefix).str()});
  if (failed(compiled))
    return {nullptr};
  return wrap(new pluck::CompiledProgram(std::move(*compiled)));
}

void mlirPluckProgramDestroy(MlirPluckProgram program) {
  delete unwrap(program);
}

MlirStringRef mlirPluckProgramGetHeader(MlirPluckProgram program) {
  return wrap(unwrap(program)->header);
}

MlirStringRef mlirPluckProgramGetSource(MlirPluckProgram program) {
  return wrap(unwrap(program)->source);
}

MlirStringRef mlirPluckProgramGetPTX(MlirPluckProgram program) {
  return wrap(unwrap(program)->ptx);
}

MlirStringRef mlirPluckProgramGetObject(MlirPluckProgram program) {
  return wrap(unwrap(program)->object);
}
