//===- Modules.cpp - Libraries, modules and their symbols -----------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Driver/Driver.h"

#include <cstring>

using namespace ptxsim;

const std::map<std::string, uint64_t> &CUlib_st::getGlobals(int device) {
  // This puts the code on the device, which no capture survived before 12.3.
  if (!globals.contains(device) && getDriver().options.driverVersion < 12030)
    requireNoCapture();
  auto [entry, isNew] = globals.try_emplace(device);
  std::map<std::string, uint64_t> &addresses = entry->second;
  for (const Declaration &variable : module.variables) {
    if (!isNew || variable.space != Space::Global)
      continue;
    Allocation &allocation = getDriver().memory.allocate(
        variable.bytes, device, /*tracksWrites=*/false);
    addresses[variable.name] = allocation.address;
    uint8_t *data = allocation.touch(allocation.address, variable.bytes);
    std::memset(data, 0, variable.bytes);
    size_t each = variable.type.getBytes();
    require(variable.initial.size() * each <= variable.bytes,
            CUDA_ERROR_INVALID_PTX);
    for (const Term &term : variable.initial) {
      uint64_t value =
          term.number +
          (addresses.contains(term.name) ? addresses[term.name] : 0);
      std::memcpy(data, &value, each);
      data += each;
    }
  }
  return addresses;
}

CUfunc_st::OnDevice &CUfunc_st::on(int device) {
  if (!devices.contains(device))
    devices.emplace(device, OnDevice{decode(library->module, *function,
                                            library->getGlobals(device))});
  return devices.at(device);
}

/// `code` is PTX, or a fat binary: a magic word, and its size at byte 8.
static std::string findPTX(const char *code) {
  if (std::strncmp(code, "\x50\xed\x55\xba", 4) != 0)
    return code;
  uint64_t size = 0;
  std::memcpy(&size, code + 8, sizeof size);
  std::string_view contents(code + 16, size);
  size_t start = contents.find(".version ");
  if (start == std::string_view::npos)
    throw Error(CUDA_ERROR_NO_BINARY_FOR_GPU,
                "found no PTX; build with --no-compress and -gencode "
                "arch=compute_90,code=compute_90");
  return std::string(
      contents.substr(start, contents.find('\0', start) - start));
}

static CUlibrary loadLibrary(const char *code) {
  auto loaded = std::make_unique<CUlib_st>(CUlib_st{parsePTX(findPTX(code))});
  const Chip &chip = *getDriver().options.chip;
  if (loaded->module.isSpecific ? loaded->module.target != chip.number
                                : loaded->module.target > chip.number)
    throw Error(CUDA_ERROR_INVALID_PTX,
                concat("the PTX is for sm_", loaded->module.target,
                       loaded->module.isSpecific ? "a" : "",
                       ", but the chip is ", chip.target));
  for (const auto &[name, function] : loaded->module.functions)
    if (function.isKernel)
      loaded->kernels[name] = {loaded.get(), &function};
  return loaded.release();
}

CUresult cuLibraryLoadData(CUlibrary *library, const void *code,
                           CUjit_option *options, void **values, unsigned count,
                           CUlibraryOption *, void **, unsigned) {
  return guard([&] {
    require(library && code);
    auto get = [&](CUjit_option option) {
      CUjit_option *found = std::find(options, options + count, option);
      return found == options + count ? nullptr : values[found - options];
    };
    try {
      *library = loadLibrary(static_cast<const char *>(code));
    } catch (const Error &error) {
      if (void *log = get(CU_JIT_ERROR_LOG_BUFFER))
        std::snprintf(
            static_cast<char *>(log),
            reinterpret_cast<size_t>(get(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)),
            "%s", error.what());
      throw;
    }
  });
}

CUresult cuLibraryUnload(CUlibrary library) {
  return guard([&] {
    require(library);
    for (const auto &[device, addresses] : library->globals)
      for (const auto &[name, address] : addresses)
        getDriver().memory.free(address);
    delete library;
  });
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library,
                            const char *name) {
  return guard([&] {
    require(kernel && library && name);
    require(library->kernels.contains(name), CUDA_ERROR_NOT_FOUND);
    *kernel = reinterpret_cast<CUkernel>(&library->kernels.at(name));
  });
}

CUresult cuLibraryGetGlobal(CUdeviceptr *address, size_t *bytes,
                            CUlibrary library, const char *name) {
  return guard([&] {
    require(library && name && (address || bytes));
    const std::map<std::string, uint64_t> &addresses =
        library->getGlobals(getContext().device);
    require(addresses.contains(name), CUDA_ERROR_NOT_FOUND);
    if (address)
      *address = addresses.at(name);
    if (bytes)
      *bytes = getDriver().memory.findNearest(addresses.at(name))->size;
  });
}

CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel) {
  return guard([&] {
    require(function && kernel);
    *function = reinterpret_cast<CUfunction>(kernel);
    (*function)->on(getContext().device);
  });
}

CUresult cuModuleLoadData(CUmodule *module, const void *code) {
  return cuLibraryLoadData(reinterpret_cast<CUlibrary *>(module), code, nullptr,
                           nullptr, 0, nullptr, nullptr, 0);
}

CUresult cuModuleUnload(CUmodule module) {
  return cuLibraryUnload(reinterpret_cast<CUlibrary>(module));
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module,
                             const char *name) {
  return cuLibraryGetKernel(reinterpret_cast<CUkernel *>(function),
                            reinterpret_cast<CUlibrary>(module), name);
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *bytes, CUmodule module,
                           const char *name) {
  return cuLibraryGetGlobal(address, bytes, reinterpret_cast<CUlibrary>(module),
                            name);
}
