//===- Device.h - Where a program runs ------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_RUNNER_DEVICE_H
#define PLUCK_LIB_RUNNER_DEVICE_H

#include "Runner/Job.h"
#include "llvm/Support/JSON.h"

namespace mlir::pluck {

/// The CPU, a GPU or the simulator. Its memory lasts as long as it does.
class Device {
public:
  /// `kind` is auto, cuda, sim or cpu. An empty `target` means the device's
  /// own.
  static llvm::Expected<std::unique_ptr<Device>>
  open(StringRef kind, StringRef target, std::optional<uint64_t> seed);
  virtual ~Device() = default;

  /// Makes it current. Each rank of a job takes a GPU of its own, and gets its
  /// communicator.
  virtual llvm::Expected<void *> activate(const Job *job) = 0;
  virtual llvm::Expected<void *> allocate(size_t bytes) = 0;
  /// A copy of `bytes` in its memory, aligned as a workspace is.
  virtual llvm::Expected<void *> copyIn(StringRef bytes) = 0;
  /// Where the program finds `tensor`, with its contents if it is an input.
  virtual llvm::Expected<void *> place(HostTensor &tensor, bool isInput) = 0;
  /// The same for an input that stays in the host's memory.
  virtual llvm::Expected<void *> pin(HostTensor &tensor) {
    return place(tensor, /*isInput=*/true);
  }
  virtual llvm::Error fetch(HostTensor &tensor, const void *placed) = 0;
  /// The microseconds that `work` takes. Nothing on the simulator.
  virtual std::optional<double> time(function_ref<void()> work) = 0;

  /// The simulator's counters since they were last taken.
  virtual llvm::json::Object takeCounters() { return {}; }
  /// Whether the simulator found a defect in a kernel.
  virtual bool hasDefect() { return false; }

  std::string target;
};

} // namespace mlir::pluck

#endif // PLUCK_LIB_RUNNER_DEVICE_H
