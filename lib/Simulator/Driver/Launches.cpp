//===- Launches.cpp - Launches and their limits ---------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Driver/Driver.h"

#include <cstring>
#include <fstream>

using namespace ptxsim;

/// What a kernel may use without asking for more.
static constexpr size_t kDefaultSharedBytes = size_t(48) * 1024;

static std::optional<Dim3> getDirective(const Function &function,
                                        const std::string &name) {
  auto found = function.directives.find(name);
  if (found == function.directives.end())
    return std::nullopt;
  std::vector<unsigned> numbers = found->second;
  numbers.resize(3, 1);
  return Dim3{numbers[0], numbers[1], numbers[2]};
}

static uint64_t getMaxThreads(const Function &function) {
  return getVolume(
      getDirective(function, ".maxntid").value_or(Dim3{1024, 1, 1}));
}

static size_t getMaxDynamicShared(const CUfunc_st::OnDevice &kernel) {
  return kernel.maxDynamicSharedBytes.value_or(
      kDefaultSharedBytes -
      std::min(kDefaultSharedBytes, kernel.program.staticSharedBytes));
}

/// Registers are not counted: only ptxas knows them.
static uint64_t
getBlocksPerMultiprocessor(uint64_t threads, size_t sharedBytes,
                           const Chip &chip = *getDriver().options.chip) {
  return std::min<uint64_t>(
      {32, chip.maxThreadsPerMultiprocessor / ((threads + 31) / 32 * 32),
       (chip.maxSharedBytes + 1024) / (sharedBytes + 1024)});
}

static void checkLimits(const Launch &launch,
                        const CUfunc_st::OnDevice &kernel) {
  const Function &function = *launch.program->function;
  const Chip &chip = *getDriver().options.chip;
  auto limit = [&](uint64_t found, uint64_t least, uint64_t most,
                   const char *what, CUresult code = CUDA_ERROR_INVALID_VALUE) {
    if (found < least || found > most)
      throw Error(code,
                  concat("kernel ", function.name, " requires ", what, " from ",
                         least, " to ", most, ", but found ", found));
  };
  for (int i = 0; i < 3; ++i) {
    limit(launch.grid[i], 1, i == 0 ? INT32_MAX : 65535, "a grid dimension");
    limit(launch.block[i], 1, i == 2 ? 64 : 1024, "a block dimension");
    require(launch.cluster[i] > 0 && launch.grid[i] % launch.cluster[i] == 0,
            CUDA_ERROR_INVALID_CLUSTER_SIZE);
  }
  limit(getVolume(launch.block), 1, getMaxThreads(function),
        "a block's threads");
  require(launch.block ==
          getDirective(function, ".reqntid").value_or(launch.block));
  limit(getVolume(launch.cluster), 1, chip.number >= 90 ? 8 : 1,
        "a cluster's blocks", CUDA_ERROR_INVALID_CLUSTER_SIZE);
  limit(launch.program->staticSharedBytes, 0, kDefaultSharedBytes,
        "static shared bytes");
  limit(launch.dynamicSharedBytes, 0, getMaxDynamicShared(kernel),
        "dynamic shared bytes");
}

static void writeProfile(const Launch &launch, const std::string &path) {
  std::map<int, std::pair<uint64_t, const std::string *>> lines;
  for (size_t pc = 0; pc < launch.profile.size(); ++pc)
    if (const Instruction &instruction = launch.program->code[pc];
        launch.profile[pc]) {
      lines[instruction.line].first += launch.profile[pc];
      lines[instruction.line].second = instruction.opcode;
    }
  std::ofstream os(path, std::ios::app);
  for (const auto &[line, entry] : lines)
    os << launch.program->function->name << '\t' << line << '\t' << entry.first
       << '\t' << *entry.second << '\n';
}

static void runAndLog(Launch launch) {
  const Options &options = getDriver().options;
  size_t sharedBytes =
      launch.program->staticSharedBytes + launch.dynamicSharedBytes;
  launch.memory = &getDriver().memory;
  launch.sanitizes = options.sanitizes;
  launch.chip = options.chip->number;
  launch.seed = options.seed;
  if (!options.isSerial)
    launch.residentClusters =
        getBlocksPerMultiprocessor(getVolume(launch.block), sharedBytes) *
        options.chip->multiprocessors / getVolume(launch.cluster);
  if (!options.profilePath.empty())
    launch.profile.resize(launch.program->code.size());
  try {
    run(launch);
  } catch (const Error &defect) {
    std::fprintf(stderr, "simulator: %s\n", defect.what());
    getContext().defect = defect;
  }
  if (!options.profilePath.empty())
    writeProfile(launch, options.profilePath);

  const Counters &counters = launch.counters;
  std::string entry = concat(R"({"kind": "kernel", "name": ")",
                             launch.program->function->name, '"');
  for (auto [name, value] :
       std::initializer_list<std::pair<const char *, uint64_t>>{
           {"blocks", getVolume(launch.grid)},
           {"threads", getVolume(launch.block)},
           {"cluster", getVolume(launch.cluster)},
           {"shared_bytes", sharedBytes},
           {"global_bytes", counters.globalBytes},
           {"host_bytes", counters.hostBytes},
           {"warp_instructions", counters.warpInstructions},
           {"mma_instructions", counters.mmaInstructions},
           {"wgmma_instructions", counters.wgmmaInstructions},
           {"shared_accesses", counters.sharedAccesses},
           {"bank_conflicts", counters.bankConflicts},
           {"most_instructions_in_block", counters.mostInstructionsInBlock}})
    entry += concat(", \"", name, "\": ", value);
  std::string layouts;
  for (const std::string &layout : launch.layouts)
    layouts += (layouts.empty() ? "" : "; ") + layout;
  if (!layouts.empty())
    entry += concat(R"(, "layouts": ")", layouts, '"');
  Estimate estimate = Estimate::ofKernel(
      *options.card, counters, getVolume(launch.grid),
      getBlocksPerMultiprocessor(getVolume(launch.block), sharedBytes,
                                 getEstimatedChip()));
  appendToLog(entry + estimate.describe() + "}");
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function,
                          void **arguments, void **extra) {
  return guard([&] {
    require(config && !extra);
    require(function, CUDA_ERROR_INVALID_HANDLE);
    Launch launch;
    launch.device = getContext().device;
    const CUfunc_st::OnDevice &kernel = function->on(launch.device);
    launch.program = &kernel.program;
    launch.grid = {config->gridDimX, config->gridDimY, config->gridDimZ};
    launch.block = {config->blockDimX, config->blockDimY, config->blockDimZ};
    launch.cluster = getDirective(*function->function, ".reqnctapercluster")
                         .value_or(launch.cluster);
    launch.dynamicSharedBytes = config->sharedMemBytes;
    for (const CUlaunchAttribute &attribute :
         std::span(config->attrs, config->numAttrs))
      if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
        launch.cluster = {attribute.value.clusterDim.x,
                          attribute.value.clusterDim.y,
                          attribute.value.clusterDim.z};
    checkLimits(launch, kernel);

    require(arguments || kernel.program.parameters.empty());
    launch.parameters.resize(kernel.program.parameterBytes);
    for (const Parameter &parameter : kernel.program.parameters)
      std::memcpy(&launch.parameters[parameter.offset], *arguments++,
                  parameter.bytes);
    enqueue(config->hStream, [launch] { runAndLog(launch); });
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY,
                        unsigned gridZ, unsigned blockX, unsigned blockY,
                        unsigned blockZ, unsigned sharedBytes, CUstream stream,
                        void **arguments, void **extra) {
  CUlaunchConfig config = {gridX,  gridY,  gridZ,       blockX,
                           blockY, blockZ, sharedBytes, stream};
  return cuLaunchKernelEx(&config, function, arguments, extra);
}

CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value,
                              CUkernel kernel, CUdevice device) {
  return guard([&] {
    require(kernel, CUDA_ERROR_INVALID_HANDLE);
    require(device >= 0 && device < getDriver().options.devices,
            CUDA_ERROR_INVALID_DEVICE);
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT)
      return;
    CUfunc_st::OnDevice &onDevice =
        reinterpret_cast<CUfunction>(kernel)->on(device);
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES &&
            value >= 0 &&
            value + onDevice.program.staticSharedBytes <=
                size_t(getDriver().options.chip->maxSharedBytes));
    onDevice.maxDynamicSharedBytes = value;
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute,
                            int value) {
  CUdevice device = 0;
  CUresult result = cuCtxGetDevice(&device);
  return result ? result
                : cuKernelSetAttribute(attribute, value,
                                       reinterpret_cast<CUkernel>(function),
                                       device);
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute,
                            CUfunction function) {
  return guard([&] {
    require(function, CUDA_ERROR_INVALID_HANDLE);
    const CUfunc_st::OnDevice &kernel = function->on(getContext().device);
    const std::map<CUfunction_attribute, size_t> values = {
        {CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
         getMaxThreads(*function->function)},
        {CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel.program.staticSharedBytes},
        {CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
         getMaxDynamicShared(kernel)},
        {CU_FUNC_ATTRIBUTE_PTX_VERSION, function->library->module.target},
        {CU_FUNC_ATTRIBUTE_BINARY_VERSION, getDriver().options.chip->number}};
    require(values.contains(attribute));
    *value = static_cast<int>(values.at(attribute));
  });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(
    int *blocks, CUfunction function, int threads, size_t dynamicSharedBytes) {
  return guard([&] {
    require(function && threads > 0);
    size_t bytes = function->on(getContext().device).program.staticSharedBytes +
                   dynamicSharedBytes;
    *blocks = static_cast<int>(getBlocksPerMultiprocessor(threads, bytes));
  });
}
