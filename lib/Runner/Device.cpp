//===- Device.cpp - Where a program runs ----------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runner/Device.h"

#include "Runner/CUDA/Driver.h"
#include "Runner/LoadedProgram.h"
#include "Simulator/Control.h"
#include "Target/Chip.h"
#include "llvm/Support/FormatVariadic.h"

#include <chrono>
#include <dlfcn.h>

using namespace mlir;
using namespace mlir::pluck;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;
using llvm::formatv;

static Error toError(const CUDADriver::Problem &problem) {
  return problem.empty() ? Error::success() : createStringError(problem);
}

namespace {
class CPU : public Device {
public:
  CPU() { target = "cpu"; }

  Expected<void *> activate(const Job *job) final {
    return job ? job->world : nullptr;
  }

  Expected<void *> allocate(size_t bytes) final {
    auto &buffer =
        buffers.emplace_back(llvm::WritableMemoryBuffer::getNewUninitMemBuffer(
            bytes, "", llvm::Align(256)));
    if (!buffer)
      return createStringError(
          formatv("not enough memory for {0} bytes of workspace", bytes));
    return buffer->getBufferStart();
  }
  Expected<void *> copyIn(StringRef bytes) final {
    Expected<void *> placed = allocate(bytes.size());
    if (placed)
      llvm::copy(bytes, static_cast<char *>(*placed));
    return placed;
  }
  Expected<void *> place(HostTensor &tensor, bool) final {
    return tensor.data->getBufferStart();
  }
  Error fetch(HostTensor &tensor, const void *placed) final {
    if (placed != tensor.data->getBufferStart())
      std::memcpy(tensor.data->getBufferStart(), placed,
                  tensor.data->getBufferSize());
    return Error::success();
  }
  std::optional<double> time(function_ref<void()> work) final {
    auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double, std::micro>(
               std::chrono::steady_clock::now() - start)
        .count();
  }

private:
  SmallVector<std::unique_ptr<llvm::WritableMemoryBuffer>> buffers;
};

class GPU : public Device {
public:
  static Expected<std::unique_ptr<Device>>
  open(const std::string &path, StringRef target, std::optional<uint64_t> seed);
  ~GPU() override {
    for (void *address : allocations)
      driver.call("cuMemFree_v2", address);
    for (void *pointer : pinned)
      driver.call("cuMemFreeHost", pointer);
  }

  Expected<void *> activate(const Job *job) final;

  Expected<void *> pin(HostTensor &tensor) final {
    if (tensor.data->getBufferSize() == 0)
      return nullptr;
    if (Error error = call("cuMemAllocHost_v2", &pinned.emplace_back(),
                           tensor.data->getBufferSize()))
      return error;
    llvm::copy(tensor.data->getBuffer(), static_cast<char *>(pinned.back()));
    tensor.data.reset();
    return pinned.back();
  }

  Expected<void *> allocate(size_t bytes) final {
    if (bytes == 0)
      return nullptr;
    if (Error error = call("cuMemAlloc_v2", &allocations.emplace_back(), bytes))
      return error;
    return allocations.back();
  }
  Expected<void *> copyIn(StringRef bytes) final {
    Expected<void *> placed = allocate(bytes.size());
    if (placed && *placed)
      if (Error error =
              call("cuMemcpyHtoD_v2", *placed, bytes.begin(), bytes.size()))
        return error;
    return placed;
  }
  Expected<void *> place(HostTensor &tensor, bool isInput) final {
    StringRef data(tensor.data->getBufferStart(), tensor.data->getBufferSize());
    return isInput ? copyIn(data) : allocate(data.size());
  }
  Error fetch(HostTensor &tensor, const void *placed) final {
    if (!placed)
      return Error::success();
    return call("cuMemcpyDtoH_v2", tensor.data->getBufferStart(), placed,
                tensor.data->getBufferSize());
  }
  std::optional<double> time(function_ref<void()> work) final;
  llvm::json::Object takeCounters() final;
  bool hasDefect() final {
    return isSimulator() &&
           *driver.find<decltype(ptxsimGetDefect)>("ptxsimGetDefect")();
  }

private:
  auto *findTakeLog() const {
    return driver.find<decltype(ptxsimTakeLog)>("ptxsimTakeLog");
  }
  bool isSimulator() const { return findTakeLog() != nullptr; }
  template <typename... Arguments>
  Error call(const char *name, Arguments... arguments) const {
    return toError(driver.call(name, arguments...));
  }
  Expected<void *> connect(const Job &job);

  CUDADriver driver;
  SmallVector<void *> allocations, pinned;
};
} // namespace

Expected<std::unique_ptr<Device>> GPU::open(const std::string &path,
                                            StringRef target,
                                            std::optional<uint64_t> seed) {
  auto gpu = std::make_unique<GPU>();
  if (Error error = toError(gpu->driver.open(path)))
    return error;
  auto *setOption =
      gpu->driver.find<decltype(ptxsimSetOption)>("ptxsimSetOption");
  if (setOption && !target.empty())
    setOption("CHIP", target.str().c_str());
  if (setOption && seed)
    setOption("SEED", std::to_string(*seed).c_str());
  // The newest target that the first device runs.
  int capability = gpu->driver.getCapability(0);
  for (const Chip &chip : getChips())
    if (int number = 0; !chip.name.drop_front(3).getAsInteger(10, number) &&
                        number <= capability)
      gpu->target = chip.name;
  if (gpu->target.empty())
    return createStringError(formatv(
        "requires a GPU of sm_80 or later, but found sm_{0}", capability));
  if (!target.empty())
    gpu->target = target;
  return gpu;
}

std::optional<double> GPU::time(function_ref<void()> work) {
  void *events[2] = {};
  for (void *&event : events)
    driver.call("cuEventCreate", &event, 0U);
  driver.call("cuEventRecord", events[0], nullptr);
  work();
  driver.call("cuEventRecord", events[1], nullptr);
  driver.call("cuEventSynchronize", events[1]);
  float milliseconds = 0;
  bool isTimed =
      !isSimulator() &&
      driver.call("cuEventElapsedTime", &milliseconds, events[0], events[1])
          .empty();
  for (void *event : events)
    driver.call("cuEventDestroy_v2", event);
  return isTimed ? std::optional(milliseconds * 1000.0) : std::nullopt;
}

llvm::json::Object GPU::takeCounters() {
  if (!isSimulator())
    return {};
  llvm::json::Value log = llvm::cantFail(llvm::json::parse(findTakeLog()()));
  llvm::json::Object counters{{"launches", log.getAsArray()->size()}};
  for (StringRef name : {"global_bytes", "host_bytes", "warp_instructions",
                         "mma_instructions", "wgmma_instructions", "blocks"}) {
    int64_t total = 0;
    for (const llvm::json::Value &launch : *log.getAsArray()) {
      int64_t count = launch.getAsObject()->getInteger(name).value_or(0);
      total = name == "blocks" ? std::max(total, count) : total + count;
    }
    counters[name] = total;
  }
  double estimate = 0;
  for (const llvm::json::Value &launch : *log.getAsArray())
    estimate += launch.getAsObject()->getNumber("estimated_us").value_or(0);
  counters["estimated_us"] = estimate;
  counters["log"] = std::move(log);
  return counters;
}

/// NCCL's few calls are declared here, so that Pluck builds without its header.
Expected<void *> GPU::connect(const Job &job) {
  constexpr StringLiteral kName = "libnccl.so.2";
  std::string path =
      isSimulator() ? getInstalledFile("sim/" + kName) : kName.str();
  SharedLibrary nccl = {dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL)};
  if (!nccl.handle)
    return createStringError(formatv("cannot load NCCL: {0}", dlerror()));
  struct UniqueId {
    char bytes[128];
  } id = {};
  int (*getUniqueId)(UniqueId *) = nullptr;
  int (*initRank)(void **, int, UniqueId, int) = nullptr;
  const char *(*describe)(int) = nullptr;
  nccl.find(getUniqueId, "ncclGetUniqueId");
  nccl.find(initRank, "ncclCommInitRank");
  nccl.find(describe, "ncclGetErrorString");
  void *comm = nullptr;
  int result = job.rank == 0 ? getUniqueId(&id) : 0;
  if (result == 0) {
    job.broadcast(id.bytes, /*root=*/0);
    result = initRank(&comm, job.ranks, id, job.rank);
  }
  if (result != 0)
    return createStringError(
        formatv("cannot start NCCL: {0}", describe(result)));
  return comm;
}

Expected<void *> GPU::activate(const Job *job) {
  int count = 0, ordinal = job && !isSimulator() ? job->localRank : 0;
  driver.call("cuDeviceGetCount", &count);
  // A launcher may show each rank only its own GPU.
  if (count == 1)
    ordinal = 0;
  if (ordinal >= count)
    return createStringError(formatv(
        "requires a GPU for each rank on this machine, but found {0}", count));
  void *context = nullptr;
  if (Error error = call("cuDevicePrimaryCtxRetain", &context, ordinal))
    return error;
  if (Error error = call("cuCtxSetCurrent", context))
    return error;
  return job ? connect(*job) : nullptr;
}

Expected<std::unique_ptr<Device>> Device::open(StringRef kind, StringRef target,
                                               std::optional<uint64_t> seed) {
  if (!llvm::is_contained({"auto", "cuda", "sim", "cpu"}, kind))
    return createStringError(formatv(
        "requires a device among auto, cuda, sim and cpu, but found '{0}'",
        kind));
  bool namesChip = lookupChip(target) != nullptr;
  if (!namesChip && !target.empty() && target != "cpu")
    return createStringError(
        formatv("requires a target among {0} and cpu, but found '{1}'",
                listChips(), target));
  if (kind != "auto" && !target.empty() && namesChip == (kind == "cpu"))
    return createStringError(
        formatv("the device '{0}' cannot run the target '{1}'", kind, target));
  if (kind == "cpu" || target == "cpu")
    return std::make_unique<CPU>();
  if (kind == "sim")
    return GPU::open(getInstalledFile("sim/libcuda.so.1"), target, seed);

  Expected<std::unique_ptr<Device>> gpu =
      GPU::open("libcuda.so.1", target, seed);
  if (gpu)
    return gpu;
  std::string cause = llvm::toString(gpu.takeError());
  if (kind == "auto" && !namesChip)
    return std::make_unique<CPU>();
  return createStringError("found no GPU (" + cause +
                           "); --device sim runs without one");
}
