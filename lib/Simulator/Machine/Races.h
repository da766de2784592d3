//===- Races.h - The last accesses to each location -----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_SIMULATOR_MACHINE_RACES_H
#define PLUCK_LIB_SIMULATOR_MACHINE_RACES_H

#include <cstdint>
#include <unordered_map>
#include <vector>

namespace ptxsim {

/// A launch's logical clock. It ticks at each synchronization, which thereby
/// covers the accesses with an earlier time.
using Time = uint32_t;

/// An access. Time 0 means none.
struct Stamp {
  Time time;
  uint32_t block;
  uint32_t thread : 10;
  uint32_t isStrong : 1;
  /// Whether `thread` is an agent, and `time` the number of its operation.
  uint32_t isAsynchronous : 1;
  uint32_t line : 20;
};

struct Cell {
  Stamp write;
  /// The latest read, and an earlier one that is not ordered before it.
  Stamp reads[2];
  /// The PTX line of a non-coherent load of it, or 0.
  uint32_t nonCoherentLine;
};

/// The cells of an address space. A page has one for every 16 bytes, until a
/// narrower access splits them.
class Shadow {
public:
  /// The cells of an aligned access of up to 16 bytes.
  std::pair<Cell *, size_t> getCells(uint64_t address, unsigned bytes);
  void clear();

private:
  static constexpr unsigned kPageBytes = 1024;
  struct Page {
    unsigned cellBytes = 16;
    std::vector<Cell> cells = std::vector<Cell>(kPageBytes / 16);
  };

  std::unordered_map<uint64_t, Page> pages;
  uint64_t lastNumber = 0;
  Page *lastPage = nullptr;
};

} // namespace ptxsim

#endif // PLUCK_LIB_SIMULATOR_MACHINE_RACES_H
