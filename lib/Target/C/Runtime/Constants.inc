#include <stdlib.h>

/* Each context gets a copy of the constants, which lasts as long as it does. */
typedef struct pluck_copy {
  unsigned long long context;
  CUdeviceptr address;
  struct pluck_copy *next;
} pluck_copy;
static pluck_copy *pluck_copies;

/* The text is Base64, in lines that each hold whole groups of four characters. */
static void pluck_decode_constants(unsigned char *bytes) {
  static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  uint32_t values[128] = {0};
  for (uint32_t i = 0; digits[i]; ++i)
    values[(int)digits[i]] = i;
  for (const char *const *line = pluck_constants_text; *line; ++line)
    for (const unsigned char *c = (const unsigned char *)*line; *c; c += 4, bytes += 3) {
      const uint32_t group =
          values[c[0]] << 18 | values[c[1]] << 12 | values[c[2]] << 6 | values[c[3]];
      bytes[0] = (unsigned char)(group >> 16);
      bytes[1] = (unsigned char)(group >> 8);
      bytes[2] = (unsigned char)group;
    }
}

/* On a stream of its own, so that it is no part of a graph that is being captured. */
static CUresult pluck_upload(const void *bytes, CUdeviceptr *address) {
  CUstream stream;
  CUresult result = cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  if (result != CUDA_SUCCESS)
    return result;
  result = cuMemAlloc(address, pluck_constants_bytes);
  if (result == CUDA_SUCCESS) {
    result = cuMemcpyHtoDAsync(*address, bytes, pluck_constants_bytes, stream);
    if (result == CUDA_SUCCESS)
      result = cuStreamSynchronize(stream);
    if (result != CUDA_SUCCESS)
      cuMemFree(*address);
  }
  cuStreamDestroy(stream);
  return result;
}

static CUresult pluck_add_copy(unsigned long long context) {
  pluck_copy *copy = (pluck_copy *)malloc(sizeof *copy);
  unsigned char *bytes = (unsigned char *)malloc(pluck_constants_bytes + 2);
  CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
  if (copy && bytes) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    pluck_decode_constants(bytes);
    cuThreadExchangeStreamCaptureMode(&mode);
    result = pluck_upload(bytes, &copy->address);
    cuThreadExchangeStreamCaptureMode(&mode);
  }
  free(bytes);
  if (result != CUDA_SUCCESS) {
    free(copy);
    return result;
  }
  copy->context = context;
  copy->next = pluck_copies;
  __atomic_store_n(&pluck_copies, copy, __ATOMIC_RELEASE);
  return CUDA_SUCCESS;
}

static CUdeviceptr pluck_find_copy(unsigned long long context) {
  const pluck_copy *copy = __atomic_load_n(&pluck_copies, __ATOMIC_ACQUIRE);
  while (copy && copy->context != context)
    copy = copy->next;
  return copy ? copy->address : 0;
}

/* Loads the kernels too. */
static pluck_status pluck_load_constants(CUdeviceptr *address) {
  unsigned long long context;
  const pluck_status status = pluck_load();
  if (status != PLUCK_OK)
    return status;
  PLUCK_TRY(cuCtxGetId, NULL, &context);
  CUresult result = CUDA_SUCCESS;
  if (!pluck_find_copy(context)) {
    pthread_mutex_lock(&pluck_mutex);
    if (!pluck_find_copy(context))
      result = pluck_add_copy(context);
    pthread_mutex_unlock(&pluck_mutex);
  }
  *address = pluck_find_copy(context);
  return result == CUDA_SUCCESS ? PLUCK_OK : pluck_device_error("copying the constants", result);
}

PLUCK_HELPER int64_t pluck_constants_address(pluck_call *call) {
  CUdeviceptr address = 0;
  if (call->status == PLUCK_OK)
    call->status = pluck_load_constants(&address);
  call->is_loaded = true;
  return (int64_t)address;
}
