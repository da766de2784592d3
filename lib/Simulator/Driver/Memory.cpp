//===- Memory.cpp - Allocations, copies and memsets -----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Driver/Driver.h"

#include <cstring>

using namespace ptxsim;

namespace {
/// One side of a copy.
struct Range {
  uint8_t *data;
  uint8_t *written;
};
} // namespace

static Range findRange(CUdeviceptr address, size_t bytes) {
  Allocation *allocation = getDriver().memory.findNearest(address);
  if (!allocation || !allocation->contains(address, bytes))
    throw Error(CUDA_ERROR_INVALID_VALUE,
                concat(bytes, " bytes at ", hex(address),
                       " are not inside one allocation"));
  return {allocation->touch(address, bytes), allocation->getWritten(address)};
}

/// Each side is a device address, or else a host pointer.
static CUresult copy(CUdeviceptr to, void *hostTo, CUdeviceptr from,
                     const void *hostFrom, size_t bytes, CUstream stream,
                     bool waits) {
  return guard([&] {
    if (waits)
      synchronize(stream);
    if (bytes == 0)
      return;
    enqueue(stream, [=] {
      Range target =
          hostTo ? Range{static_cast<uint8_t *>(hostTo)} : findRange(to, bytes);
      Range source = hostFrom ? Range{} : findRange(from, bytes);
      std::memmove(target.data, hostFrom ? hostFrom : source.data, bytes);
      if (target.written && source.written)
        std::memmove(target.written, source.written, bytes);
      else if (target.written)
        std::memset(target.written, 1, bytes);
      logTransfer("copy", bytes * (!hostTo + !hostFrom));
    });
  });
}

template <typename T>
static CUresult fill(CUdeviceptr to, T value, size_t count, CUstream stream) {
  return guard([&] {
    require(to % sizeof(T) == 0);
    if (count == 0)
      return;
    enqueue(stream, [=] {
      Range target = findRange(to, count * sizeof(T));
      std::fill_n(reinterpret_cast<T *>(target.data), count, value);
      if (target.written)
        std::memset(target.written, 1, count * sizeof(T));
      logTransfer("memset", count * sizeof(T));
    });
  });
}

static uint64_t allocate(size_t bytes, bool isOnHost) {
  requireNoCapture();
  require(bytes > 0);
  require(bytes <= size_t(80) << 30, CUDA_ERROR_OUT_OF_MEMORY);
  int device = getContext().device;
  Driver &driver = getDriver();
  return driver.memory
      .allocate(bytes, isOnHost ? -1 : device,
                driver.options.sanitizes && !isOnHost)
      .address;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  return guard([&] { *address = allocate(bytes, false); });
}

CUresult cuMemAllocHost(void **pointer, size_t bytes) {
  return guard(
      [&] { *pointer = std::bit_cast<void *>(allocate(bytes, true)); });
}

CUresult cuMemHostAlloc(void **pointer, size_t bytes, unsigned) {
  return cuMemAllocHost(pointer, bytes);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *pointer,
                                   unsigned) {
  *address = reinterpret_cast<CUdeviceptr>(pointer);
  return guard([&] { findRange(*address, 1); });
}

CUresult cuMemFree(CUdeviceptr address) {
  return guard([&] {
    requireNoCapture();
    require(address == 0 || getDriver().memory.free(address));
  });
}

CUresult cuMemFreeHost(void *pointer) {
  return cuMemFree(reinterpret_cast<CUdeviceptr>(pointer));
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
  return copy(to, nullptr, 0, from, bytes, nullptr, true);
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
  return copy(0, to, from, nullptr, bytes, nullptr, true);
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return copy(to, nullptr, from, nullptr, bytes, nullptr, false);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes,
                           CUstream stream) {
  return copy(to, nullptr, 0, from, bytes, stream, false);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes,
                           CUstream stream) {
  return copy(0, to, from, nullptr, bytes, stream, false);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes,
                           CUstream stream) {
  return copy(to, nullptr, from, nullptr, bytes, stream, false);
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t count) {
  return fill(to, value, count, nullptr);
}

CUresult cuMemsetD32(CUdeviceptr to, unsigned value, size_t count) {
  return fill(to, value, count, nullptr);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count,
                         CUstream stream) {
  return fill(to, value, count, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count,
                          CUstream stream) {
  return fill(to, value, count, stream);
}
