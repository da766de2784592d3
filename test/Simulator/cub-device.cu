// CUB's device-wide algorithms, against the standard library. Their blocks wait
// on one another, in any order that the seed gives them.
// REQUIRES: nvcc
// RUN: %nvcc %s -o %t
// RUN: env PLUCK_SIM_SANITIZE=0 %t | FileCheck %s
// RUN: env PLUCK_SIM_SANITIZE=0 PLUCK_SIM_SEED=7 %t | FileCheck %s
// CHECK: all right

#include "Inputs/Check.cuh"

#include <algorithm>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <numeric>

constexpr int kCount = 60001;

template <typename Call>
void withScratch(Call call) {
  size_t bytes = 0;
  CUDA(call(nullptr, bytes));
  DeviceArray<char> scratch(bytes);
  CUDA(call(scratch.data, bytes));
  CUDA(cudaDeviceSynchronize());
}

struct IsOdd {
  __host__ __device__ bool operator()(int x) const { return x % 2 != 0; }
};

void testSort() {
  std::vector<float> keys = randomValues<float>(kCount, -100, 100);
  std::vector<int> order(kCount);
  std::iota(order.begin(), order.end(), 0);
  DeviceArray<float> keysIn(keys), keysOut(kCount);
  DeviceArray<int> orderIn(order), orderOut(kCount);
  withScratch([&](void *scratch, size_t &bytes) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, keysIn.data,
                                           keysOut.data, orderIn.data,
                                           orderOut.data, kCount);
  });
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return keys[a] < keys[b]; });
  std::sort(keys.begin(), keys.end());
  CHECK(keysOut.read() == keys);
  CHECK(orderOut.read() == order);
}

int main() {
  testSort();
  std::vector<int> values = randomValues<int>(kCount, -1000, 1000),
                   expected(kCount);
  DeviceArray<int> in(values), out(kCount), one(1);

  withScratch([&](void *scratch, size_t &bytes) {
    return cub::DeviceScan::InclusiveSum(scratch, bytes, in.data, out.data,
                                         kCount);
  });
  std::partial_sum(values.begin(), values.end(), expected.begin());
  CHECK(out.read() == expected);

  withScratch([&](void *scratch, size_t &bytes) {
    return cub::DeviceReduce::Sum(scratch, bytes, in.data, one.data, kCount);
  });
  CHECK(one.read()[0] == expected.back());

  withScratch([&](void *scratch, size_t &bytes) {
    return cub::DeviceSelect::If(scratch, bytes, in.data, out.data, one.data,
                                 kCount, IsOdd());
  });
  auto end =
      std::copy_if(values.begin(), values.end(), expected.begin(), IsOdd());
  CHECK(one.read()[0] == end - expected.begin());
  CHECK(std::equal(expected.begin(), end, out.read().begin()));
  std::puts("all right");
}
