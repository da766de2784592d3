add_pluck_library(PluckPipelines
  Compile.cpp
  Pipelines.cpp
  Registration.cpp

  LINK_LIBS
  PluckHostToEmitC
  PluckTarget
  PluckToGPU
  PluckToLinalg
  PluckTransforms
  )
