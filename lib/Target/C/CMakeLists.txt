# The parts of the C runtime, as string literals for Source.cpp.
foreach(part Common Constants CPU CUDA Groups MPI NCCL TensorMaps Weights)
  pluck_embed_text(Runtime/${part}.inc Runtime${part}.inc)
endforeach()

add_pluck_library(PluckTargetC
  DescribeProgram.cpp
  Header.cpp
  Interface.cpp
  Source.cpp

  LINK_LIBS
  PluckHostToEmitC
  PluckTarget
  PluckTransforms
  )
