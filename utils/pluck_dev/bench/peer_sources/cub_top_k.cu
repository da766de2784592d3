// CUB's DeviceTopK behind a C function. It takes one row at a time, and never
// sorts.

#include <cub/device/device_topk.cuh>
#include <cuda/iterator>
#include <cuda_bf16.h>

template <typename T>
static int run(void *scores, void *values, int *indices, int rows, int size,
               int k, void *scratch, size_t bytes) {
  namespace execution = cuda::execution;
  auto environment = execution::require(execution::determinism::not_guaranteed,
                                        execution::output_ordering::unsorted);
  cudaError_t status = cudaSuccess;
  for (size_t row = 0; row < size_t(rows) && status == cudaSuccess; ++row)
    status = cub::DeviceTopK::MaxPairs(
        scratch, bytes, static_cast<T *>(scores) + row * size,
        static_cast<T *>(values) + row * k, cuda::make_counting_iterator(0),
        indices + row * k, size, k, environment);
  return status;
}

extern "C" int top_k(void *scores, void *values, int *indices, int rows,
                     int size, int k, int is_bf16, int, void *scratch,
                     size_t bytes) {
  return (is_bf16 ? run<__nv_bfloat16> : run<float>)(scores, values, indices,
                                                     rows, size, k, scratch,
                                                     bytes);
}
