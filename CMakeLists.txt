cmake_minimum_required(VERSION 3.25)
project(Pluck VERSION 0.1.0 LANGUAGES C CXX)

option(PLUCK_INCLUDE_TESTS "Add the lit test targets" ${PROJECT_IS_TOP_LEVEL})
option(PLUCK_WARNINGS_AS_ERRORS "Stop the build at a warning" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(PluckDependencies)
include(AddPluck)

add_subdirectory(include/pluck)
add_subdirectory(lib)
add_subdirectory(tools)
if(PLUCK_INCLUDE_TESTS)
  add_subdirectory(test)
endif()
