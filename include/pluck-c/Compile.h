//===- Compile.h - The C API for pluck-compile ----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_C_COMPILE_H
#define PLUCK_C_COMPILE_H

#include "mlir-c/IR.h"
#include "mlir-c/Support.h"

#ifdef __cplusplus
extern "C" {
#endif

/// What `mlirPluckCompile` made. It needs neither the module nor its context.
typedef struct MlirPluckProgram {
  void *ptr;
} MlirPluckProgram;

/// Compiles the public functions of `module`, which stays as it is, for a
/// target such as `sm_90` or `cpu`. C names start with `prefix`. On an error
/// the context gets a diagnostic, and the program is null.
MLIR_CAPI_EXPORTED MlirPluckProgram mlirPluckCompile(MlirModule module,
                                                     MlirStringRef target,
                                                     MlirStringRef prefix);

static inline bool mlirPluckProgramIsNull(MlirPluckProgram program) {
  return !program.ptr;
}

MLIR_CAPI_EXPORTED void mlirPluckProgramDestroy(MlirPluckProgram program);

/// These last as long as the program. The source holds the header and the PTX
/// too.
MLIR_CAPI_EXPORTED MlirStringRef
mlirPluckProgramGetHeader(MlirPluckProgram program);
MLIR_CAPI_EXPORTED MlirStringRef
mlirPluckProgramGetSource(MlirPluckProgram program);
/// Empty for the `cpu` target.
MLIR_CAPI_EXPORTED MlirStringRef
mlirPluckProgramGetPTX(MlirPluckProgram program);
/// The object file of the `cpu` target. Empty for the others.
MLIR_CAPI_EXPORTED MlirStringRef
mlirPluckProgramGetObject(MlirPluckProgram program);

#ifdef __cplusplus
}
#endif

#endif // PLUCK_C_COMPILE_H
