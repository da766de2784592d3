//===- TensorMaps.cpp - Encoding a tensor map -----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The limits are those that the driver's manual states.
//
//===----------------------------------------------------------------------===//

#include "Simulator/Driver/Driver.h"
#include "Simulator/Machine/Agents.h"
#include <cstring>

using namespace ptxsim;

static_assert(sizeof(TensorMap) <= sizeof(CUtensorMap));

static void limit(uint64_t found, uint64_t least, uint64_t most,
                  uint64_t multiple, const char *what) {
  if (found < least || found > most || found % multiple)
    throw Error(CUDA_ERROR_INVALID_VALUE,
                concat("a tensor map requires ", what, " from ", least, " to ",
                       most, " in steps of ", multiple, ", but found ", found));
}

CUresult cuTensorMapEncodeTiled(
    CUtensorMap *encoded, CUtensorMapDataType type, cuuint32_t rank,
    void *address, const cuuint64_t *sizes, const cuuint64_t *strides,
    const cuuint32_t *box, const cuuint32_t *elementStrides,
    CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
    CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) {
  return guard([&] {
    require(encoded && sizes && box && elementStrides);
    require(getDriver().options.chip->number >= 90, CUDA_ERROR_NOT_SUPPORTED);
    static constexpr uint8_t kElementBytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2};
    if (type >= std::size(kElementBytes) || interleave || fill ||
        swizzle > CU_TENSOR_MAP_SWIZZLE_128B)
      throw Error(CUDA_ERROR_NOT_SUPPORTED,
                  "the simulator does not know this kind of tensor map");
    limit(rank, 1, 5, 1, "a rank");
    limit(reinterpret_cast<uintptr_t>(encoded), 0, UINT64_MAX, 64, "a place");
    TensorMap map = {.rank = static_cast<uint8_t>(rank),
                     .elementBytes = kElementBytes[type],
                     .swizzleBytes = static_cast<uint8_t>(16 << swizzle),
                     .address = reinterpret_cast<uintptr_t>(address)};
    limit(map.address, 16, UINT64_MAX, 16, "an address");
    for (unsigned i = 0; i < rank; ++i) {
      limit(map.sizes[i] = sizes[i], 1, uint64_t{1} << 32, 1, "a size");
      limit(box[i], 1, 256, 1, "a box's size");
      map.box[i] = box[i];
      limit(elementStrides[i], 1, 1, 1, "an element stride");
      if (i > 0)
        limit(map.strideBytes[i] = strides[i - 1], 0, (uint64_t{1} << 40) - 16,
              16, "a stride");
    }
    // A chip takes narrower rows with a swizzle too, which are not simulated.
    limit(uint64_t{box[0]} * map.elementBytes, map.swizzleBytes,
          swizzle ? map.swizzleBytes : 2048, 16, "the bytes of a box's row");
    *encoded = {};
    std::memcpy(encoded, &map, sizeof map);
  });
}
