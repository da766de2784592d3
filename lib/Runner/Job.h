//===- Job.h - The MPI ranks of a sharded program -------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_RUNNER_JOB_H
#define PLUCK_LIB_RUNNER_JOB_H

#include "Runner/HostTensor.h"
#include "pluck/Pipelines/Compile.h"

namespace mlir::pluck {

class Job {
public:
  /// Builds its MPI calls with `$MPICC` or `mpicc`, and joins the other ranks.
  /// Gives null for a program that is not sharded, unless several ranks were
  /// started for it.
  static llvm::Expected<std::unique_ptr<Job>> start(const EntryPoint &entry);
  /// Any other status than 0 ends the other ranks too.
  void end(int status) const { calls.end(status); }

  /// This rank's block of a tensor of `shape`. Results are numbered after the
  /// arguments.
  Box getBlock(size_t tensor, ArrayRef<int64_t> shape) const;
  void broadcast(MutableArrayRef<char> data, int root) const {
    calls.broadcast(data.data(), static_cast<int>(data.size()), root);
  }
  /// The text of the first rank that has any.
  std::string share(std::string text) const;

  /// On rank 0: writes a result whole, a few megabytes at a time.
  void collect(ArrayRef<HostTensor> results, size_t number,
               raw_ostream &os) const;
  /// Rank 0 calls this when it has collected all, and the others at once, to
  /// send it their blocks.
  void serve(ArrayRef<HostTensor> results) const;

  int rank = 0, ranks = 1;
  /// Among the ranks on this machine.
  int localRank = 0;
  void *world = nullptr;

private:
  void merge(const HostTensor &result, size_t number, raw_ostream &os) const;
  int64_t getCoordinate(int axis) const;

  EntryPoint entry;
  struct {
    void (*broadcast)(void *, int, int);
    int (*least)(int);
    void (*merge)(void *, int, int);
    void (*end)(int);
  } calls = {};
};

} // namespace mlir::pluck

#endif // PLUCK_LIB_RUNNER_JOB_H
