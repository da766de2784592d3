//===- Error.h - What ends a call or a kernel -----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_SIMULATOR_ERROR_H
#define PLUCK_LIB_SIMULATOR_ERROR_H

#include <cuda.h>

#include <sstream>
#include <stdexcept>

namespace ptxsim {

/// Thrown inside the simulator, and caught at the edge of its API.
struct Error : std::runtime_error {
  Error(CUresult code, const std::string &message)
      : std::runtime_error(message), code(code) {}
  CUresult code;
};

template <typename... Parts>
std::string concat(const Parts &...parts) {
  std::ostringstream os;
  (os << ... << parts);
  return os.str();
}

inline std::string hex(uint64_t number) {
  return concat("0x", std::hex, number);
}

} // namespace ptxsim

#endif // PLUCK_LIB_SIMULATOR_ERROR_H
