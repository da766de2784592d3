// RUN: pluck-test-capi 2>&1 | FileCheck %s

#include "mlir-c/Diagnostics.h"
#include "mlir-c/Pass.h"
#include "pluck-c/Compile.h"
#include "pluck-c/Dialects.h"

#include <stdio.h>

static MlirStringRef text(const char *string) {
  return mlirStringRefCreateFromCString(string);
}

static void print(MlirStringRef piece, void *unused) {
  fwrite(piece.data, 1, piece.length, stderr);
}

static MlirLogicalResult report(MlirDiagnostic diagnostic, void *unused) {
  mlirDiagnosticPrint(diagnostic, print, NULL);
  return mlirLogicalResultSuccess();
}

static MlirModule parse(MlirContext context) {
  return mlirModuleCreateParse(
      context,
      text("func.func @best(%x: tensor<4x9xf32>) -> tensor<4x2xi32> {\n"
           "  %v, %i = pluck.top_k %x k(2) : tensor<4x9xf32> -> "
           "tensor<4x2xf32>, tensor<4x2xi32>\n"
           "  return %i : tensor<4x2xi32>\n"
           "}"));
}

static void testDialectAlone(void) {
  MlirContext context = mlirContextCreate();
  MlirDialectHandle handle = mlirGetDialectHandle__pluck__();
  mlirDialectHandleLoadDialect(handle, context);
  print(mlirDialectHandleGetNamespace(handle), NULL);
  // CHECK: pluck has top_k: 1
  fprintf(stderr, " has top_k: %d\n",
          mlirContextIsRegisteredOperation(context, text("pluck.top_k")));
  mlirContextDestroy(context);
}

int main(void) {
  testDialectAlone();
  mlirPluckRegisterPasses();
  mlirPluckRegisterPasses();
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  mlirPluckRegisterDialects(registry);
  MlirContext context = mlirContextCreateWithRegistry(registry, false);
  mlirContextAttachDiagnosticHandler(context, report, NULL, NULL);
  MlirModule module = parse(context);

  // CHECK: requires a target among {{.*}} but found 'sm_10', null: 1
  fprintf(stderr, ", null: %d\n",
          mlirPluckProgramIsNull(
              mlirPluckCompile(module, text("sm_10"), text("p"))));
  MlirPluckProgram gpu = mlirPluckCompile(module, text("sm_90"), text("p"));
  MlirPluckProgram cpu = mlirPluckCompile(module, text("cpu"), text("p"));

  // CHECK: gpu.launch_func @pluck_kernels::@top_k
  MlirPassManager pm = mlirPassManagerCreate(context);
  if (mlirLogicalResultIsFailure(mlirParsePassPipeline(
          mlirPassManagerGetAsOpPassManager(pm),
          text("builtin.module(convert-pluck-to-gpu{chip=sm_90})"), print,
          NULL)) ||
      mlirLogicalResultIsFailure(
          mlirPassManagerRunOnOp(pm, mlirModuleGetOperation(module))))
    return 1;
  mlirOperationDump(mlirModuleGetOperation(module));
  mlirPassManagerDestroy(pm);
  mlirModuleDestroy(module);
  mlirContextDestroy(context);
  mlirDialectRegistryDestroy(registry);

  // CHECK: pluck_status p_best(const float *arg0, int32_t *result0,
  print(mlirPluckProgramGetHeader(gpu), NULL);
  // CHECK: .target sm_90
  print(mlirPluckProgramGetPTX(gpu), NULL);
  // CHECK: pluck_status p_best_plan({{.*}}) {
  print(mlirPluckProgramGetSource(cpu), NULL);
  // CHECK: object: ELF
  fprintf(stderr, "object: %.3s\n", mlirPluckProgramGetObject(cpu).data + 1);
  mlirPluckProgramDestroy(gpu);
  mlirPluckProgramDestroy(cpu);
  return 0;
}
