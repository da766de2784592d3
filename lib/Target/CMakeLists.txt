# The parts of the C runtime, as string literals for Source.cpp.
foreach(part Common Constants CPU CUDA Groups MPI NCCL Weights)
  pluck_embed_text(C/Runtime/${part}.inc Runtime${part}.inc)
endforeach()
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/include/BuildPaths.inc" CONTENT [[
#define PLUCK_CUDA_ROOT "@PLUCK_CUDA_ROOT@"
#define PLUCK_LLVM_LIBRARY_DIR "@LLVM_LIBRARY_DIR@"
]] @ONLY)

add_pluck_library(PluckTarget
  C/Header.cpp
  C/Interface.cpp
  C/Source.cpp
  CodeGen.cpp
  CPU.cpp
  CPULoops.cpp
  CPUMemory.cpp
  CPUOutlining.cpp
  CPUProducts.cpp
  PTX.cpp
  StoreAsBits.cpp
  Toolkit.cpp

  LINK_LIBS
  PluckAnalysis
  PluckHostToEmitC
  PluckKernels
  )
