# The parts of the C runtime, as string literals for Source.cpp.
foreach(part Common CPU CUDA)
  set(source "${CMAKE_CURRENT_SOURCE_DIR}/C/Runtime/${part}.inc")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${source}")
  file(READ "${source}" text)
  file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/include/Runtime${part}.inc"
    CONTENT "R\"runtime(@text@)runtime\"" @ONLY)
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
  PTX.cpp
  StoreAsBits.cpp
  Toolkit.cpp

  LINK_LIBS
  PluckHostToEmitC
  PluckKernels
  )
