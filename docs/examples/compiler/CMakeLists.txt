# A small compiler that embeds Pluck. Build it with
#   cmake -S docs/examples/compiler -B out -DCMAKE_PREFIX_PATH=<Pluck's prefix>
cmake_minimum_required(VERSION 3.25)
project(Recc LANGUAGES C CXX)

# The parent may have added Pluck by add_subdirectory.
if(NOT TARGET Pluck::Pipelines)
  find_package(Pluck REQUIRED CONFIG)
endif()

add_executable(recc recc.cpp)
target_link_libraries(recc PRIVATE Pluck::Pipelines)
if(NOT LLVM_ENABLE_RTTI)
  target_compile_options(recc PRIVATE -fno-rtti)
endif()
