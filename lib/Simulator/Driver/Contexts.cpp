//===- Contexts.cpp - Devices, contexts and errors ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Driver/Driver.h"

#include <cstdio>

using namespace ptxsim;

static thread_local CUcontext currentContext = nullptr;

CUresult ptxsim::guard(const std::function<void()> &body) {
  std::lock_guard lock(getDriver().mutex);
  if (!getDriver().isInitialized)
    return CUDA_ERROR_NOT_INITIALIZED;
  try {
    body();
    return CUDA_SUCCESS;
  } catch (const Error &error) {
    if (*error.what())
      std::fprintf(stderr, "simulator: %s\n", error.what());
    return error.code;
  } catch (const std::bad_alloc &) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  } catch (const std::exception &error) {
    std::fprintf(stderr, "simulator: cannot make sense of the PTX: %s\n",
                 error.what());
    return CUDA_ERROR_INVALID_PTX;
  }
}

CUctx_st &ptxsim::getContext() {
  require(currentContext, CUDA_ERROR_INVALID_CONTEXT);
  return *currentContext;
}

static CUctx_st &getPrimaryContext(CUdevice device) {
  static auto *contexts = new std::map<int, CUctx_st>;
  require(device >= 0 && device < getDriver().options.devices,
          CUDA_ERROR_INVALID_DEVICE);
  return contexts->try_emplace(device, CUctx_st{device}).first->second;
}

CUresult cuInit(unsigned flags) {
  std::lock_guard lock(getDriver().mutex);
  if (!getDriver().badOption.empty())
    std::fprintf(stderr, "simulator: %s\n", getDriver().badOption.c_str());
  if (flags != 0 || !getDriver().badOption.empty())
    return CUDA_ERROR_INVALID_VALUE;
  getDriver().isInitialized = true;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
  std::lock_guard lock(getDriver().mutex);
  *version = getDriver().options.driverVersion;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  return guard([&] { *count = getDriver().options.devices; });
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  return guard([&] { *device = getPrimaryContext(ordinal).device; });
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  return guard([&] {
    getPrimaryContext(device);
    std::snprintf(name, size, "Simulated %s", getDriver().options.chip->name);
  });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice device) {
  return guard([&] {
    getPrimaryContext(device);
    const Chip &chip = *getDriver().options.chip;
    const std::map<CUdevice_attribute, int> values = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, chip.number / 10},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, chip.number % 10},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, chip.multiprocessors},
        {CU_DEVICE_ATTRIBUTE_WARP_SIZE, kLanes},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
         chip.maxThreadsPerMultiprocessor},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, INT32_MAX},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, 65535},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, 65535},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 48 * 1024},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
         chip.maxSharedBytes},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR,
         chip.maxSharedBytes + 1024},
        {CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK, 1024},
        {CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, chip.number >= 90}};
    if (!values.contains(attribute))
      throw Error(CUDA_ERROR_INVALID_VALUE,
                  concat("device attribute ", attribute, " is not known"));
    *value = values.at(attribute);
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  return guard([&] { *context = &getPrimaryContext(device); });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return guard([&] { getPrimaryContext(device); });
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return guard([&] { getPrimaryContext(device).defect.reset(); });
}

#if CUDA_VERSION >= 13000
CUresult cuCtxCreate(CUcontext *context, CUctxCreateParams *, unsigned,
                     CUdevice device) {
#else
CUresult cuCtxCreate(CUcontext *context, unsigned, CUdevice device) {
#endif
  return guard([&] { *context = currentContext = &getPrimaryContext(device); });
}

CUresult cuCtxDestroy(CUcontext context) {
  return guard([&] {
    require(context, CUDA_ERROR_INVALID_CONTEXT);
    context->defect.reset();
    currentContext = currentContext == context ? nullptr : currentContext;
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return guard([&] { currentContext = context; });
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  return guard([&] { *context = currentContext; });
}

CUresult cuCtxGetDevice(CUdevice *device) {
  return guard([&] { *device = getContext().device; });
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
  return guard([&] { *id = (context ? *context : getContext()).device + 1; });
}

CUresult cuCtxSynchronize() {
  return guard([] { synchronize(nullptr); });
}

static CUresult describe(CUresult error, const char **text, bool wantsName) {
#define PTXSIM_ERROR(name, description)                                        \
  {                                                                            \
    name, { #name, description }                                               \
  }
  static const std::map<CUresult, std::pair<const char *, const char *>>
      errors = {
          PTXSIM_ERROR(CUDA_SUCCESS, "no error"),
          PTXSIM_ERROR(CUDA_ERROR_INVALID_VALUE, "an argument is not valid"),
          PTXSIM_ERROR(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
          PTXSIM_ERROR(CUDA_ERROR_NOT_INITIALIZED,
                       "cuInit has not been called"),
          PTXSIM_ERROR(CUDA_ERROR_INVALID_DEVICE, "there is no such device"),
          PTXSIM_ERROR(CUDA_ERROR_INVALID_CONTEXT, "no context is current"),
          PTXSIM_ERROR(CUDA_ERROR_INVALID_PTX, "the PTX cannot be loaded"),
          PTXSIM_ERROR(CUDA_ERROR_INVALID_HANDLE, "a handle is not valid"),
          PTXSIM_ERROR(CUDA_ERROR_NOT_FOUND, "there is no such symbol"),
          PTXSIM_ERROR(CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel left its memory"),
          PTXSIM_ERROR(CUDA_ERROR_MISALIGNED_ADDRESS,
                       "a kernel used a misaligned address"),
          PTXSIM_ERROR(CUDA_ERROR_ILLEGAL_INSTRUCTION,
                       "a kernel ran an illegal or unknown instruction"),
          PTXSIM_ERROR(CUDA_ERROR_LAUNCH_TIMEOUT, "a kernel cannot end"),
          PTXSIM_ERROR(CUDA_ERROR_LAUNCH_FAILED, "a kernel has a defect"),
          PTXSIM_ERROR(CUDA_ERROR_INVALID_CLUSTER_SIZE,
                       "the cluster's size is not valid"),
          PTXSIM_ERROR(CUDA_ERROR_ILLEGAL_STATE,
                       "the stream is not in the state for this"),
          PTXSIM_ERROR(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                       "not allowed during a capture"),
          PTXSIM_ERROR(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
                       "an earlier error broke the capture"),
          PTXSIM_ERROR(CUDA_ERROR_NOT_SUPPORTED, "the device cannot do this"),
          PTXSIM_ERROR(CUDA_ERROR_UNKNOWN, "an error inside the simulator")};
#undef PTXSIM_ERROR
  auto found = errors.find(error);
  *text = found == errors.end() ? nullptr
          : wantsName           ? found->second.first
                                : found->second.second;
  return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult error, const char **text) {
  return describe(error, text, true);
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  return describe(error, text, false);
}
