//===- Job.cpp - The MPI ranks of a sharded program -----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runner/Job.h"

#include "Runner/LoadedProgram.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::pluck;
using llvm::createStringError;
using llvm::formatv;

static constexpr const char *kJobSource =
#include "Job.inc.h"
    ;
static constexpr int64_t kSlabBytes = 4 << 20;

/// The ranks that a launcher says it started.
static int64_t countLaunchedRanks() {
  for (const char *name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"})
    if (int64_t count = 0;
        std::getenv(name) &&
        !StringRef(std::getenv(name)).getAsInteger(10, count))
      return count;
  return 1;
}

llvm::Expected<std::unique_ptr<Job>> Job::start(const EntryPoint &entry) {
  int64_t needed = llvm::product_of(entry.grid);
  auto refuse = [&](int64_t found) {
    return createStringError(formatv("@{0} requires {1} MPI rank{2}, but found "
                                     "{3}; run it with mpirun -n {1}",
                                     entry.name, needed, needed == 1 ? "" : "s",
                                     found));
  };
  if (entry.grid.empty() && countLaunchedRanks() != 1)
    return refuse(countLaunchedRanks());
  if (entry.grid.empty())
    return nullptr;

  llvm::Expected<SharedLibrary> library =
      SharedLibrary::build({.source = kJobSource, .usesMPI = true});
  if (!library)
    return library.takeError();
  auto job = std::make_unique<Job>();
  job->entry = entry;
  void *(*join)(int *, int *, int *) = nullptr;
  library->find(join, "pluck_job_start");
  library->find(job->calls.broadcast, "pluck_job_broadcast");
  library->find(job->calls.least, "pluck_job_least");
  library->find(job->calls.merge, "pluck_job_merge");
  library->find(job->calls.end, "pluck_job_end");
  job->world = join(&job->rank, &job->ranks, &job->localRank);
  if (job->ranks == needed)
    return job;
  job->end(0);
  return refuse(job->ranks);
}

int64_t Job::getCoordinate(int axis) const {
  return rank / llvm::product_of(ArrayRef(entry.grid).drop_front(axis + 1)) %
         entry.grid[axis];
}

Box Job::getBlock(size_t tensor, ArrayRef<int64_t> shape) const {
  Box block;
  for (auto [size, axes] : llvm::zip(shape, entry.splits[tensor])) {
    int64_t index = 0, ways = 1;
    for (int axis : axes) {
      index = index * entry.grid[axis] + getCoordinate(axis);
      ways *= entry.grid[axis];
    }
    block.sizes.push_back(llvm::divideCeilSigned(size, ways));
    block.starts.push_back(index * block.sizes.back());
  }
  return block;
}

std::string Job::share(std::string text) const {
  int owner = calls.least(text.empty() ? ranks : rank);
  if (owner == ranks)
    return "";
  text.resize(1024);
  broadcast({text.data(), text.size()}, owner);
  return text.substr(0, text.find('\0'));
}

/// Each rank puts what it holds of a slab into zeros, and the slabs are joined
/// by OR. Of the ranks that hold the same block, the first takes part.
void Job::merge(const HostTensor &result, size_t number,
                raw_ostream &os) const {
  size_t tensor = entry.type.getNumInputs() + number;
  bool takesPart =
      llvm::all_of(llvm::seq<int>(entry.grid.size()), [&](int axis) {
        return getCoordinate(axis) == 0 ||
               llvm::any_of(entry.splits[tensor], [&](ArrayRef<int> axes) {
                 return llvm::is_contained(axes, axis);
               });
      });
  auto width = static_cast<int64_t>(result.getElementBytes());
  int64_t total = llvm::product_of(result.wholeShape);
  Box block = getBlock(tensor, result.wholeShape);
  std::string slab;
  for (int64_t begin = 0; begin < total; begin += kSlabBytes / width) {
    int64_t end = std::min(total, begin + kSlabBytes / width);
    slab.assign((end - begin) * width, '\0');
    if (takesPart)
      block.forEachRun(result.wholeShape, begin, end,
                       [&](int64_t whole, int64_t local, int64_t count) {
                         std::memcpy(&slab[(whole - begin) * width],
                                     result.data->getBufferStart() +
                                         local * width,
                                     count * width);
                       });
    calls.merge(slab.data(), static_cast<int>(slab.size()), rank);
    os << slab;
  }
}

void Job::collect(ArrayRef<HostTensor> results, size_t number,
                  raw_ostream &os) const {
  calls.least(static_cast<int>(number));
  merge(results[number], number, os);
}

void Job::serve(ArrayRef<HostTensor> results) const {
  for (int number = calls.least(INT_MAX); number != INT_MAX;
       number = calls.least(INT_MAX))
    merge(results[number], number, llvm::nulls());
}
