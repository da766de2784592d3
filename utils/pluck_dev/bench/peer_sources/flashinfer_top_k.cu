// FlashInfer's top-k behind a C function, as its Python `top_k` calls it.

#include <flashinfer/math.cuh>
// The order matters: topk.cuh uses math.cuh without including it.
#include <flashinfer/topk.cuh>

template <typename T>
static int run(void *scores, void *values, int *indices, int rows, int size,
               int k, bool sorted, void *scratch) {
  using namespace flashinfer::sampling;
  return TopKDispatch<T, int>(static_cast<T *>(scores), indices,
                              static_cast<T *>(values), rows, k, size,
                              static_cast<RadixRowState *>(scratch), sorted);
}

/// `scratch` must start as zeros.
extern "C" int top_k(void *scores, void *values, int *indices, int rows,
                     int size, int k, int is_bf16, int sorted, void *scratch,
                     size_t) {
  return (is_bf16 ? run<nv_bfloat16> : run<float>)(scores, values, indices,
                                                   rows, size, k, sorted,
                                                   scratch);
}
