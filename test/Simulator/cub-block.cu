// CUB's block-wide algorithms give the right answers, and the sanitizer finds
// nothing in them.
// REQUIRES: nvcc
// RUN: %nvcc %s -o %t
// RUN: %t | FileCheck %s
// RUN: env PLUCK_SIM_SEED=3 %t | FileCheck %s
// CHECK: all right

#include "Inputs/Check.cuh"

#include <algorithm>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <numeric>

constexpr int kThreads = 128, kItems = 4, kTile = kThreads * kItems,
              kBlocks = 3;

enum Algorithm { RadixSort, MergeSort, RakingScan, WarpScan, Reduce };

template <Algorithm Which>
__global__ void run(const int *in, int *out) {
  using Load =
      cub::BlockLoad<int, kThreads, kItems, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Store =
      cub::BlockStore<int, kThreads, kItems, cub::BLOCK_STORE_TRANSPOSE>;
  int items[kItems];
  Load().Load(in + blockIdx.x * kTile, items);
  if constexpr (Which == RadixSort)
    cub::BlockRadixSort<int, kThreads, kItems>().Sort(items);
  if constexpr (Which == MergeSort)
    cub::BlockMergeSort<int, kThreads, kItems>().Sort(
        items, [](int a, int b) { return a < b; });
  if constexpr (Which == RakingScan)
    cub::BlockScan<int, kThreads, cub::BLOCK_SCAN_RAKING>().InclusiveSum(items,
                                                                         items);
  if constexpr (Which == WarpScan)
    cub::BlockScan<int, kThreads, cub::BLOCK_SCAN_WARP_SCANS>().InclusiveSum(
        items, items);
  if constexpr (Which == Reduce) {
    int sum = cub::BlockReduce<int, kThreads>().Sum(items);
    if (threadIdx.x == 0)
      items[0] = sum;
  }
  Store().Store(out + blockIdx.x * kTile, items);
}

template <Algorithm Which>
void test() {
  std::vector<int> values = randomValues<int>(kBlocks * kTile, -1e5, 1e5);
  DeviceArray<int> in(values), out(values.size());
  run<Which><<<kBlocks, kThreads>>>(in.data, out.data);
  for (auto tile = values.begin(); tile != values.end(); tile += kTile) {
    if (Which == RadixSort || Which == MergeSort)
      std::sort(tile, tile + kTile);
    else if (Which == Reduce)
      *tile = std::accumulate(tile, tile + kTile, 0);
    else
      std::partial_sum(tile, tile + kTile, tile);
  }
  CHECK(out.read() == values);
}

int main() {
  test<RadixSort>();
  test<MergeSort>();
  test<RakingScan>();
  test<WarpScan>();
  test<Reduce>();
  std::puts("all right");
}
