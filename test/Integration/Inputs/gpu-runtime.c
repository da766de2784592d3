// The calls that upstream's gpu-to-llvm emits, on the driver API. Debian builds MLIR without its
// own library of them.

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

int liveAllocations;

static void check(CUresult result) {
  if (result != CUDA_SUCCESS)
    abort();
}

CUmodule mgpuModuleLoadJIT(void *text, int level) {
  CUmodule module;
  check(cuModuleLoadData(&module, text));
  return module;
}

void mgpuModuleUnload(CUmodule module) {}

CUfunction mgpuModuleGetFunction(CUmodule module, const char *name) {
  CUfunction function;
  check(cuModuleGetFunction(&function, module, name));
  return function;
}

void mgpuLaunchKernel(CUfunction function, intptr_t gridX, intptr_t gridY,
                      intptr_t gridZ, intptr_t blockX, intptr_t blockY,
                      intptr_t blockZ, int32_t shared, CUstream stream,
                      void **arguments, void **extra, size_t count) {
  check(cuFuncSetAttribute(
      function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared));
  check(cuLaunchKernel(function, gridX, gridY, gridZ, blockX, blockY, blockZ,
                       shared, stream, arguments, extra));
}

CUstream mgpuStreamCreate(void) { return NULL; }

void mgpuStreamDestroy(CUstream stream) {}

void mgpuStreamSynchronize(CUstream stream) {
  check(cuStreamSynchronize(stream));
}

void *mgpuMemAlloc(uint64_t bytes, CUstream stream, bool isShared) {
  CUdeviceptr address = 0;
  check(bytes ? cuMemAlloc(&address, bytes) : CUDA_SUCCESS);
  ++liveAllocations;
  return (void *)address;
}

void mgpuMemFree(void *pointer, CUstream stream) {
  check(cuMemFree((CUdeviceptr)pointer));
  --liveAllocations;
}
