// One warp copies two tiles in turn into one buffer, and a warpgroup multiplies
// each by ones. Every run but the first has one planted defect.
// REQUIRES: nvcc
// RUN: %nvcc_90a %s -o %t
// RUN: env PLUCK_SIM_DEVICES=16 %t 2>&1 | FileCheck %s
// RUN: env PLUCK_SIM_DEVICES=16 PLUCK_SIM_SEED=5 %t 2>&1 | FileCheck %s

#include <cstdint>
#include <cstdio>
#include <vector>

enum Defect {
  // Each sum has 2 tiles of 16 products of ones.
  // CHECK-NOT: simulator
  // CHECK: run 0: sum 32
  kNone,
  // CHECK: reads an accumulator of a product that it has not waited for
  // CHECK-NEXT: run 1
  kReadsSumEarly,
  // CHECK: (cp.async.bulk{{.*}} race with a product in flight: writes shared address
  // CHECK-NEXT: run 2
  kReleasesEarly,
  // CHECK: (st.{{.*}} race with a copy in flight: writes shared address
  // CHECK-NEXT: run 3
  kOverwritesCopy,
  // CHECK: (wgmma.mma_async{{.*}} missing proxy fence: thread {{[0-9]+}} wrote shared address
  // CHECK-NEXT: run 4
  kNoProxyFence,
  // CHECK: missing wgmma.fence
  // CHECK-NEXT: run 5
  kNoProductFence,
  // CHECK: deadlock: {{.*}} lacks 0 arrivals and 16 bytes in phase 0
  // CHECK-NEXT: run 6
  kExpectsTooMuch,
  // The phase ends with the first half of the tile.
  // CHECK: (wgmma.mma_async{{.*}} race with a copy in flight: reads shared address
  // CHECK-NEXT: run 7
  kExpectsTooLittle,
  // The second tile is taken for the first, which has long arrived.
  // CHECK: {{race with a .* in flight|deadlock}}
  // CHECK-NEXT: run 8
  kWrongPhase,
  // CHECK: the block exits while a bulk copy is in flight
  // CHECK-NEXT: run 9
  kExitsEarly,
  // CHECK: deadlock: what it waits for never happens
  // CHECK-NEXT: run 10
  kTooManyRegisters,
  kDefects
};

constexpr uint32_t kTileBytes = 2048, kOnes = 0x3c003c00;

__device__ uint32_t toShared(const void *pointer) {
  return __cvta_generic_to_shared(pointer);
}

__device__ uint64_t describe(const void *tile) {
  // Rows of 128 bytes with their swizzle, and all groups of 8 rows in one place.
  return toShared(tile) >> 4 | uint64_t{1} << 62;
}

__device__ void await(uint64_t *barrier, int parity) {
  asm volatile("{ .reg .pred done; again: "
               "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; "
               "@!done bra again; }" ::"r"(toShared(barrier)),
               "r"(parity)
               : "memory");
}

__device__ void copy(void *to, const void *from, uint64_t *barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1], %2, [%3];" ::"r"(toShared(to)),
      "l"(from), "n"(kTileBytes / 2), "r"(toShared(barrier))
      : "memory");
}

__device__ void produce(Defect defect, const char *ones, char *tile,
                        uint64_t *full, uint64_t *empty) {
  uint32_t bytes = defect == kExpectsTooMuch     ? kTileBytes + 16
                   : defect == kExpectsTooLittle ? kTileBytes / 2
                                                 : kTileBytes;
  for (int i = 0; i < 2 + (defect == kExitsEarly); ++i) {
    await(empty, i % 2 ^ 1);
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(
                     toShared(full)),
                 "r"(bytes)
                 : "memory");
    // The product reads the first half.
    copy(tile + kTileBytes / 2, ones, full);
    copy(tile, ones, full);
    if (defect == kOverwritesCopy)
      *static_cast<volatile char *>(tile) = 1;
  }
}

__global__ __launch_bounds__(256, 2) void multiply(Defect defect,
                                                   const char *ones,
                                                   float *result) {
  __shared__ __align__(1024) uint32_t a[256], b[kTileBytes / 4];
  __shared__ uint64_t full, empty;
  if (threadIdx.x == 0) {
    asm volatile(
        "mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(toShared(&full)));
    asm volatile(
        "mbarrier.init.shared::cta.b64 [%0], 128;" ::"r"(toShared(&empty)));
  }
  a[threadIdx.x] = kOnes;
  if (defect != kNoProxyFence)
    asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  if (threadIdx.x >= 128) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == 128)
      produce(defect, ones, reinterpret_cast<char *>(b), &full, &empty);
    return;
  }
  asm volatile("setmaxnreg.inc.sync.aligned.u32 216;");
  if (defect == kTooManyRegisters)
    asm volatile("setmaxnreg.inc.sync.aligned.u32 224;");

  float sums[4] = {};
  auto release = [&] {
    asm volatile(
        "mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(toShared(&empty))
        : "memory");
  };
  for (int i = 0; i < 2; ++i) {
    await(&full, defect == kWrongPhase ? 0 : i);
    if (defect != kNoProductFence)
      asm volatile("wgmma.fence.sync.aligned;");
    asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 "
                 "{%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0; "
                 "wgmma.commit_group.sync.aligned;"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "l"(describe(a)), "l"(describe(b))
                 : "memory");
    if (defect == kReadsSumEarly)
      result[threadIdx.x] = sums[0];
    if (defect == kReleasesEarly)
      release();
    asm volatile("wgmma.wait_group.sync.aligned 0;"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]),
                   "+f"(sums[3])::"memory");
    if (defect != kReleasesEarly)
      release();
  }
  result[threadIdx.x] = sums[0];
}

int main() {
  // A defect sticks to its device, so each run gets another.
  for (int defect = 0; defect < kDefects; ++defect) {
    cudaSetDevice(defect);
    char *ones = nullptr;
    float *result = nullptr, sum = 0;
    cudaMalloc(&ones, kTileBytes);
    cudaMalloc(&result, 128 * sizeof(float));
    cudaMemcpy(ones, std::vector<uint32_t>(kTileBytes / 4, kOnes).data(),
               kTileBytes, cudaMemcpyHostToDevice);
    multiply<<<1, 256>>>(static_cast<Defect>(defect), ones, result);
    cudaMemcpy(&sum, result + 127, sizeof sum, cudaMemcpyDeviceToHost);
    std::fprintf(stderr, "run %d: sum %g\n", defect, sum);
    cudaGetLastError();
  }
}
