//===- DeviceMemory.cpp - Global memory -----------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Machine/DeviceMemory.h"

#include "Simulator/Error.h"

#include <sys/mman.h>

namespace ptxsim {

void fillWithPoison(uint8_t *data, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i)
    data[i] = i % 2 == 0 ? 0xfb : 0xff;
}

/// Room for the data in whole pages, a flag for each byte, and one for each
/// page.
static size_t getMappedSize(size_t size) {
  return 3 * (size / 4096 + 1) * 4096;
}

Allocation::Allocation(uint64_t address, size_t size, int device,
                       bool tracksWrites)
    : address(address), size(size), device(device) {
  void *mapped = mmap(nullptr, getMappedSize(size), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED)
    throw Error(CUDA_ERROR_OUT_OF_MEMORY, "");
  size_t third = getMappedSize(size) / 3;
  data = static_cast<uint8_t *>(mapped);
  written = tracksWrites ? data + third : nullptr;
  touched = data + 2 * third;
  if (device < 0) {
    this->address = reinterpret_cast<uint64_t>(data);
    touch(this->address, size);
  }
}

Allocation::~Allocation() { munmap(data, getMappedSize(size)); }

void Allocation::touchPage(size_t page) {
  touched[page] = 1;
  fillWithPoison(data + page * kPage, kPage);
}

Allocation &DeviceMemory::allocate(size_t size, int device, bool tracksWrites) {
  auto allocation =
      std::make_unique<Allocation>(next, size, device, tracksWrites);
  // Addresses are never reused, and far apart, so that a stray one hits
  // nothing.
  constexpr uint64_t kGap = uint64_t(1) << 33;
  next += (size / kGap + 2) * kGap;
  uint64_t address = allocation->address;
  return *(allocations[address] = std::move(allocation));
}

Allocation *DeviceMemory::findNearest(uint64_t address) const {
  auto after = allocations.upper_bound(address);
  return after == allocations.begin() ? nullptr
                                      : std::prev(after)->second.get();
}

} // namespace ptxsim
