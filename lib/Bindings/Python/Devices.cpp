//===- Devices.cpp - Threads, memory and CUDA contexts --------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Devices.h"

#include "Runner/CUDA/Driver.h"

#include <atomic>
#include <cstdlib>
#include <dlfcn.h>
#include <map>
#include <mutex>
#include <new>
#include <sys/mman.h>

namespace pluck::python {

using mlir::pluck::CUDADriver;

namespace {
/// LLVM's OpenMP has these calls of GCC's too.
struct Pool {
  void (*parallel)(void (*)(void *), void *, unsigned, unsigned);
  int (*getNumber)();
  int (*getSize)();
  int (*getWantedSize)();
};

struct Region {
  const Pool *pool;
  void (*work)(void *, int, int);
  void *data;
};
} // namespace

static std::atomic<const Pool *> currentPool;
static std::atomic<unsigned> threadCount;

template <typename T>
static bool findIn(const std::string &library, const char *name, T &function) {
  void *handle = dlopen(library.c_str(), RTLD_NOW);
  function = handle ? reinterpret_cast<T>(dlsym(handle, name)) : nullptr;
  return function != nullptr;
}

bool useThreadsOf(const std::string &library, const std::string &leader) {
  static std::map<std::pair<std::string, std::string>, Pool> pools;
  Pool pool = {};
  if (!findIn(library, "GOMP_parallel", pool.parallel) ||
      !findIn(library, "omp_get_thread_num", pool.getNumber) ||
      !findIn(library, "omp_get_num_threads", pool.getSize) ||
      !findIn(leader, "omp_get_max_threads", pool.getWantedSize))
    return false;
  currentPool = &pools.try_emplace({library, leader}, pool).first->second;
  return true;
}

void setThreadCount(unsigned count) { threadCount = count; }

void runTeam(void (*work)(void *, int, int), void *data) {
  Region region = {currentPool, work, data};
  if (!region.pool)
    return work(data, 0, 1);
  unsigned count = threadCount;
  region.pool->parallel(
      [](void *shared) {
        auto [pool, body, argument] = *static_cast<Region *>(shared);
        body(argument, pool->getNumber(), pool->getSize());
      },
      &region, count ? count : region.pool->getWantedSize(), 0);
}

static void require(const CUDADriver::Problem &problem) {
  if (!problem.empty())
    raise(kDeviceError, problem);
}

static const CUDADriver &getDriver() {
  static const CUDADriver driver = [] {
    CUDADriver opened;
    require(opened.open());
    return opened;
  }();
  return driver;
}

static void *getContext(int gpu) {
  static std::mutex mutex;
  static std::map<int, void *> contexts;
  std::scoped_lock lock(mutex);
  void *&context = contexts[gpu];
  if (!context)
    require(getDriver().call("cuDevicePrimaryCtxRetain", &context, gpu));
  return context;
}

int getCapability(int gpu) {
  getContext(gpu);
  return getDriver().getCapability(gpu);
}

DeviceScope::DeviceScope(int gpu) : isOnGPU(gpu >= 0) {
  if (!isOnGPU)
    return;
  void *context = getContext(gpu);
  require(getDriver().call("cuCtxGetCurrent", &previous));
  isOnGPU = previous != context;
  if (isOnGPU)
    require(getDriver().call("cuCtxSetCurrent", context));
}

// NOLINTNEXTLINE(bugprone-exception-escape): the driver has been loaded.
DeviceScope::~DeviceScope() {
  if (isOnGPU)
    getDriver().call("cuCtxSetCurrent", previous);
}

void DeviceScope::synchronize() const {
  require(getDriver().call("cuCtxSynchronize"));
}

void preferHugePages(uintptr_t address, size_t bytes) {
  constexpr size_t kHuge = 2 << 20;
  uintptr_t begin = (address + kHuge - 1) / kHuge * kHuge,
            end = (address + bytes) / kHuge * kHuge;
  if (bytes >= 2 * kHuge)
    madvise(reinterpret_cast<void *>(begin), end - begin, MADV_HUGEPAGE);
}

Memory::Memory(size_t bytes, int gpu) : bytes(bytes), gpu(gpu) {
  DeviceScope scope(gpu);
  size_t rounded = (bytes / 256 + 1) * 256;
  if (gpu >= 0) {
    require(getDriver().call("cuMemAlloc_v2", &data, rounded));
    return;
  }
  data = std::aligned_alloc(256, rounded);
  if (!data)
    throw std::bad_alloc();
  preferHugePages(reinterpret_cast<uintptr_t>(data), bytes);
}

// NOLINTNEXTLINE(bugprone-exception-escape): the context has worked before.
Memory::~Memory() {
  DeviceScope scope(gpu);
  if (gpu >= 0)
    getDriver().call("cuMemFree_v2", data);
  else
    std::free(data);
}

} // namespace pluck::python
