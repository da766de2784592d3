//===- Dialects.h - The C API for Pluck's dialect -------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_C_DIALECTS_H
#define PLUCK_C_DIALECTS_H

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

/// The dialect alone.
MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(Pluck, pluck);

/// Adds the dialect with its interfaces, and all of upstream that Pluck's
/// passes and `mlirPluckCompile` use.
MLIR_CAPI_EXPORTED void mlirPluckRegisterDialects(MlirDialectRegistry registry);

/// Makes Pluck's passes and pipelines known to `mlirParsePassPipeline`.
MLIR_CAPI_EXPORTED void mlirPluckRegisterPasses(void);

#ifdef __cplusplus
}
#endif

#endif // PLUCK_C_DIALECTS_H
