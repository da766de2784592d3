option(PLUCK_SIMULATOR_NATIVE "Tune the simulator for the building machine" OFF)

# These use neither LLVM nor any other part of Pluck.
function(add_simulator_library name soversion)
  add_library(${name} SHARED ${ARGN})
  pluck_set_warnings(${name})
  target_include_directories(${name} SYSTEM PRIVATE "${PLUCK_CUDA_ROOT}/include")
  target_compile_options(${name} PRIVATE -O2 -ffp-contract=off -fno-math-errno
    $<$<BOOL:${PLUCK_SIMULATOR_NATIVE}>:-march=native>)
  set_target_properties(${name} PROPERTIES SOVERSION ${soversion}
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/sim")
  install(TARGETS ${name} DESTINATION lib/sim COMPONENT PluckTools)
endfunction()

add_simulator_library(PluckSimulator 1
  Driver/Contexts.cpp
  Driver/Control.cpp
  Driver/Launches.cpp
  Driver/Memory.cpp
  Driver/Modules.cpp
  Driver/Streams.cpp
  Driver/TensorMaps.cpp
  Instructions/Approximate.cpp
  Instructions/Atomic.cpp
  Instructions/BulkCopy.cpp
  Instructions/Collective.cpp
  Instructions/Convert.cpp
  Instructions/Float.cpp
  Instructions/Integer.cpp
  Instructions/Logic.cpp
  Instructions/MBarrier.cpp
  Instructions/Matrix.cpp
  Instructions/Opcode.cpp
  Instructions/Transfer.cpp
  Instructions/Warpgroup.cpp
  Machine/Access.cpp
  Machine/Agents.cpp
  Machine/Barriers.cpp
  Machine/DeviceMemory.cpp
  Machine/Estimate.cpp
  Machine/Races.cpp
  Machine/Scheduler.cpp
  Machine/Warp.cpp
  PTX/Decoder.cpp
  PTX/Layout.cpp
  PTX/Parser.cpp
  )
set_target_properties(PluckSimulator PROPERTIES OUTPUT_NAME cuda)
target_link_options(PluckSimulator PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Driver/Exports.map")

# The stand-in for the CUDA runtime has the ABI of CUDA 13.
file(STRINGS "${PLUCK_CUDA_ROOT}/include/cuda.h" is_13 REGEX "#define CUDA_VERSION 13")
if(is_13 AND EXISTS "${PLUCK_CUDA_ROOT}/include/crt/host_defines.h")
  add_simulator_library(PluckSimulatorRuntime 13 Runtime/Runtime.cpp)
  set_target_properties(PluckSimulatorRuntime PROPERTIES OUTPUT_NAME cudart)
  target_link_libraries(PluckSimulatorRuntime PRIVATE PluckSimulator)
  target_link_options(PluckSimulatorRuntime PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Runtime/Exports.map")
endif()

# The stand-in for NCCL needs its header, and MPI.
find_package(MPI QUIET COMPONENTS C)
find_path(PLUCK_NCCL_INCLUDE_DIR nccl.h
  HINTS "${PLUCK_CUDA_ROOT}/include" "${PLUCK_CUDA_ROOT}/../nccl/include")
if(MPI_C_FOUND AND PLUCK_NCCL_INCLUDE_DIR AND TARGET PluckSimulatorRuntime)
  add_simulator_library(PluckSimulatorNCCL 2 NCCL/NCCL.cpp)
  set_target_properties(PluckSimulatorNCCL PROPERTIES OUTPUT_NAME nccl)
  target_compile_definitions(PluckSimulatorNCCL PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_include_directories(PluckSimulatorNCCL SYSTEM PRIVATE "${PLUCK_NCCL_INCLUDE_DIR}")
  target_link_libraries(PluckSimulatorNCCL PRIVATE PluckSimulator MPI::MPI_C)
  target_link_options(PluckSimulatorNCCL PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/NCCL/Exports.map")
endif()
