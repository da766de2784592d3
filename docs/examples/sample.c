/* Calls top_k.mlir from C. It needs only the generated header and cuda.h. */

#include "top_k.h"

#include <cuda.h>

enum { kRows = 2, kSize = 1000, kBest = 5 };

int main(void) {
  static float logits[kRows][kSize];
  for (int i = 0; i < kSize; ++i)
    logits[0][i] = -(logits[1][i] = (float)i);

  CUcontext context;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) ||
      cuCtxSetCurrent(context))
    return 1;

  int64_t sizes[2];
  size_t bytes;
  if (top_k_sample_plan(kRows, kSize, sizes, &bytes) != PLUCK_OK)
    return 2;

  int32_t best[kRows][kBest];
  CUdeviceptr input, values, tokens, workspace = 0;
  if (cuMemAlloc(&input, sizeof logits) || cuMemAlloc(&values, sizeof best) ||
      cuMemAlloc(&tokens, sizeof best) ||
      (bytes && cuMemAlloc(&workspace, bytes)) ||
      cuMemcpyHtoD(input, logits, sizeof logits))
    return 3;

  /* On failure, top_k_error() says why. */
  if (top_k_sample((const float *)input, kRows, kSize, (float *)values,
                   (int32_t *)tokens, (void *)workspace, bytes,
                   NULL) != PLUCK_OK ||
      top_k_check(NULL) != PLUCK_OK || cuMemcpyDtoH(best, tokens, sizeof best))
    return 4;

  for (int i = 0; i < kBest; ++i)
    if (best[0][i] != i || best[1][i] != kSize - 1 - i)
      return 5;
  return 0;
}
