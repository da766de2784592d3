/* Describes an array of 16-bit elements for tensor copies. Its strides are in bytes. */
PLUCK_HELPER void pluck_tensor_map(pluck_call *call, void *map, int64_t address, int64_t width,
                                   int64_t rows, int64_t heads, int64_t batches,
                                   int64_t row_stride, int64_t head_stride, int64_t batch_stride,
                                   int64_t box_rows) {
  if (call->status != PLUCK_OK)
    return;
  const cuuint64_t sizes[] = {(cuuint64_t)width, (cuuint64_t)rows, (cuuint64_t)heads,
                              (cuuint64_t)batches};
  const cuuint64_t strides[] = {(cuuint64_t)row_stride, (cuuint64_t)head_stride,
                                (cuuint64_t)batch_stride};
  const cuuint32_t box[] = {64, (cuuint32_t)box_rows, 1, 1}, steps[] = {1, 1, 1, 1};
  CUtensorMap encoded __attribute__((aligned(64)));
  const CUresult result = cuTensorMapEncodeTiled(
      &encoded, CU_TENSOR_MAP_DATA_TYPE_UINT16, 4, (void *)(uintptr_t)address, sizes, strides, box,
      steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result != CUDA_SUCCESS) {
    call->status = pluck_device_error("cuTensorMapEncodeTiled", result);
    return;
  }
  /* Some drivers set a bit that is only right if the first 128 KiB are all in the array.
   * CUTLASS and Triton clear it too. */
  if (row_stride != 2 * width || rows * row_stride < 128 * 1024)
    encoded.opaque[1] &= ~((cuuint64_t)1 << 21);
  memcpy(map, &encoded, sizeof encoded);
}
