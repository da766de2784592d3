# Finds MLIR and the pieces of the CUDA toolkit that Pluck uses.

find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "Pluck requires MLIR 22, but found "
    "${LLVM_PACKAGE_VERSION} in ${MLIR_DIR}. Set MLIR_DIR.")
endif()
if(NOT TARGET MLIR OR NOT TARGET LLVM OR NOT "NVPTX" IN_LIST LLVM_TARGETS_TO_BUILD)
  message(FATAL_ERROR "Pluck requires the shared libMLIR and libLLVM "
    "(LLVM_LINK_LLVM_DYLIB=ON) with the NVPTX target.")
endif()
list(APPEND CMAKE_MODULE_PATH "${MLIR_CMAKE_DIR}" "${LLVM_CMAKE_DIR}")
include(TableGen)
include(AddLLVM)
include(AddMLIR)

# FindCUDAToolkit insists on nvcc and the runtime library, while building Pluck
# takes only cuda.h.
find_path(PLUCK_CUDA_ROOT include/cuda.h
  HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH
  PATHS /usr/local/cuda /opt/cuda /usr
  DOC "The CUDA toolkit: the folder that holds include/cuda.h")
if(NOT PLUCK_CUDA_ROOT)
  message(FATAL_ERROR "Pluck requires cuda.h from CUDA 12 or later. Set "
    "PLUCK_CUDA_ROOT to the folder that holds include/cuda.h.")
endif()
