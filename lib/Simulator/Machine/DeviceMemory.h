//===- DeviceMemory.h - Global memory -------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_SIMULATOR_MACHINE_DEVICEMEMORY_H
#define PLUCK_LIB_SIMULATOR_MACHINE_DEVICEMEMORY_H

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

namespace ptxsim {

/// Writes what memory holds before anything else does: NaN as a float of 16
/// bits or more, and out of range as an index.
void fillWithPoison(uint8_t *data, size_t bytes);

/// Its pages take the host's memory only once they are touched.
class Allocation {
public:
  /// Host memory has the same address on both sides, and device -1.
  Allocation(uint64_t address, size_t size, int device, bool tracksWrites);
  Allocation(const Allocation &) = delete;
  ~Allocation();

  bool contains(uint64_t at, size_t bytes) const {
    return at - address <= size && bytes <= size - (at - address);
  }
  /// The host's pointer to a range inside, with fresh pages poisoned.
  uint8_t *touch(uint64_t at, size_t bytes) {
    size_t offset = at - address;
    for (size_t page = offset / kPage; page * kPage < offset + bytes; ++page)
      if (!touched[page]) [[unlikely]]
        touchPage(page);
    return data + offset;
  }
  /// One flag for each byte from `at` on, or null if writes are not tracked.
  uint8_t *getWritten(uint64_t at) const {
    return written ? written + (at - address) : nullptr;
  }

  uint64_t address;
  size_t size;
  int device;

private:
  static constexpr size_t kPage = 4096;
  void touchPage(size_t page);

  uint8_t *data;
  uint8_t *written;
  uint8_t *touched;
};

/// Devices' addresses start here, past all of the host's, so that the host
/// cannot read one by mistake.
inline constexpr uint64_t kFirstDeviceAddress = uint64_t(1) << 48;

class DeviceMemory {
public:
  Allocation &allocate(size_t size, int device, bool tracksWrites);
  bool free(uint64_t address) { return allocations.erase(address) != 0; }
  /// The allocation that starts at `address` or last before it, if any.
  Allocation *findNearest(uint64_t address) const;

private:
  std::map<uint64_t, std::unique_ptr<Allocation>> allocations;
  uint64_t next = kFirstDeviceAddress;
};

} // namespace ptxsim

#endif // PLUCK_LIB_SIMULATOR_MACHINE_DEVICEMEMORY_H
