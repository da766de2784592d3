// libcu++'s barrier waits for a bulk copy, and the sanitizer finds nothing.
// REQUIRES: nvcc
// RUN: %nvcc %s -o %t
// RUN: %t | FileCheck %s
// CHECK: all right

#include "Inputs/Check.cuh"

#include <cuda/barrier>

__global__ void reverse(int *data) {
  __shared__ alignas(16) int held[64];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  if (threadIdx.x == 0)
    init(&barrier, blockDim.x);
  __syncthreads();
  if (threadIdx.x == 0)
    cuda::memcpy_async(held, data, cuda::aligned_size_t<16>(sizeof held),
                       barrier);
  barrier.arrive_and_wait();
  data[threadIdx.x] = held[63 - threadIdx.x];
}

int main() {
  std::vector<int> numbers = randomValues<int>(64, 0, 1000);
  DeviceArray<int> data(numbers);
  reverse<<<1, 64>>>(data.data);
  CHECK(data.read() == std::vector<int>(numbers.rbegin(), numbers.rend()));
  std::puts("all right");
}
