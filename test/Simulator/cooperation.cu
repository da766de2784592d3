// Tensor cores, asynchronous copies, clusters and warp collectives, in nvcc's
// code and against the host. Each product has small integers, so it is exact.
// REQUIRES: nvcc
// RUN: %nvcc %s -o %t
// RUN: %t | FileCheck %s
// RUN: env PLUCK_SIM_SEED=5 %t | FileCheck %s
// CHECK: all right

#include "Inputs/Check.cuh"

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <numeric>
#include <type_traits>

namespace cg = cooperative_groups;

/// C (16 x 8) = A (16 x 16) B (16 x 8) + 1, all row-major.
template <typename T>
__global__ void multiply(const T *a, const T *b, float *c) {
  __shared__ __align__(16) T tileA[16 * 16], tileB[16 * 8];
  int lane = threadIdx.x;
  __pipeline_memcpy_async(tileA + lane * 8, a + lane * 8, 16);
  __pipeline_commit();
  __pipeline_memcpy_async(tileB + lane * 4, b + lane * 4, 8);
  __pipeline_commit();
  __pipeline_wait_prior(1);
  __syncwarp();
  unsigned x[4], y[2];
  asm volatile(
      "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
      : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
      : "r"(unsigned(
          __cvta_generic_to_shared(tileA + lane % 16 * 16 + lane / 16 * 8)))
      : "memory");
  __pipeline_wait_prior(0);
  __syncwarp();
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
               : "=r"(y[0]), "=r"(y[1])
               : "r"(unsigned(__cvta_generic_to_shared(tileB + lane % 16 * 8)))
               : "memory");
  float d[4] = {1, 1, 1, 1};
#define MMA(type)                                                              \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                   \
      ".f32 {%0, %1, %2, %3}, "                                                \
      "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                          \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                         \
      : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]))
  if constexpr (std::is_same_v<T, __half>)
    MMA("f16");
  else
    MMA("bf16");
  for (int i = 0; i < 4; ++i)
    c[(lane / 4 + i / 2 * 8) * 8 + lane % 4 * 2 + i % 2] = d[i];
}

template <typename T>
void testProduct() {
  std::vector<int> a = randomValues<int>(256, -9, 9),
                   b = randomValues<int>(128, -9, 9);
  DeviceArray<T> left(std::vector<T>(a.begin(), a.end())),
      right(std::vector<T>(b.begin(), b.end()));
  DeviceArray<float> product(128);
  multiply<<<1, 32>>>(left.data, right.data, product.data);
  std::vector<float> expected(128, 1);
  for (int i = 0; i < 128; ++i)
    for (int j = 0; j < 16; ++j)
      expected[i] += float(a[i / 8 * 16 + j] * b[j * 8 + i % 8]);
  CHECK(product.read() == expected);
}

/// Each block gives the next block's values, and the first adds up its
/// cluster's.
__global__ void __cluster_dims__(4) rotate(const int *in, int *out, int *sums) {
  __shared__ int values[64], sum;
  cg::cluster_group cluster = cg::this_cluster();
  int i = blockIdx.x * 64 + threadIdx.x;
  values[threadIdx.x] = in[i];
  if (threadIdx.x == 0)
    sum = 0;
  cluster.sync();
  out[i] = cluster.map_shared_rank(values,
                                   (cluster.block_rank() + 1) % 4)[threadIdx.x];
  atomicAdd(cluster.map_shared_rank(&sum, 0), values[threadIdx.x]);
  cluster.sync();
  if (cluster.thread_rank() == 0)
    sums[blockIdx.x / 4] = sum;
}

void testCluster() {
  std::vector<int> values = randomValues<int>(512, 0, 1000);
  DeviceArray<int> in(values), out(512), sums(2);
  rotate<<<8, 64>>>(in.data, out.data, sums.data);
  std::vector<int> found = out.read();
  for (int i = 0; i < 512; ++i)
    CHECK(found[i] == values[i / 256 * 256 + (i + 64) % 256]);
  CHECK(sums.read()[1] ==
        std::accumulate(values.begin() + 256, values.end(), 0));
}

/// Collectives under partial masks, in branches that diverge, and a lock that
/// the lanes of one warp contend for.
__global__ void collect(const int *in, unsigned *out, int *lock, int *total) {
  int lane = threadIdx.x % 32, x = in[lane];
  unsigned *mine = out + threadIdx.x * 5;
  unsigned odd = __ballot_sync(~0U, x % 2);
  if (x % 2)
    mine[0] = __reduce_add_sync(odd, x);
  else
    mine[0] = __reduce_max_sync(~odd, x);
  mine[1] = __match_any_sync(~0U, x % 5);
  mine[2] = __shfl_down_sync(~0U, x, 3, 8);
  mine[3] = __syncthreads_count(x > 50);
  mine[4] = cg::reduce(cg::tiled_partition<4>(cg::this_thread_block()), x,
                       cg::plus<int>());
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  __threadfence();
  *total += x;
  __threadfence();
  atomicExch(lock, 0);
}

void testCollectives() {
  std::vector<int> x = randomValues<int>(32, 0, 100);
  DeviceArray<int> in(x), lock(std::vector<int>{0}), total(std::vector<int>{0});
  DeviceArray<unsigned> out(64 * 5);
  collect<<<1, 64>>>(in.data, out.data, lock.data, total.data);
  std::vector<unsigned> found = out.read();
  for (int lane = 0; lane < 32; ++lane) {
    unsigned expected[5] = {};
    for (int j = 0; j < 32; ++j) {
      if (x[j] % 2 == x[lane] % 2)
        expected[0] = x[j] % 2 ? expected[0] + x[j]
                               : std::max<unsigned>(expected[0], x[j]);
      expected[1] |= unsigned(x[j] % 5 == x[lane] % 5) << j;
      expected[3] += 2 * (x[j] > 50);
      expected[4] += j / 4 == lane / 4 ? x[j] : 0;
    }
    expected[2] = x[lane % 8 < 5 ? lane + 3 : lane];
    CHECK(std::equal(expected, expected + 5, found.begin() + (32 + lane) * 5));
  }
  CHECK(total.read()[0] == 2 * std::accumulate(x.begin(), x.end(), 0));
}

int main() {
  testProduct<__half>();
  testProduct<__nv_bfloat16>();
  testCluster();
  testCollectives();
  std::puts("all right");
}
