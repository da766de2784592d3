//===- Control.h - The simulator's calls beyond CUDA's --------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_SIMULATOR_CONTROL_H
#define PLUCK_LIB_SIMULATOR_CONTROL_H

extern "C" {

/// Sets an option, by the name of its environment variable without
/// `PLUCK_SIM_`. Gives 0, or 1 if the name or the value is not known.
int ptxsimSetOption(const char *name, const char *value);

/// A JSON array with the counters of each kernel, memset and copy since the
/// last call. It stays valid until the next.
const char *ptxsimTakeLog(void);

/// The report on the current device's defect, or an empty string.
const char *ptxsimGetDefect(void);
}

#endif // PLUCK_LIB_SIMULATOR_CONTROL_H
