add_pluck_library(PluckPipelines
  Compile.cpp
  Pipelines.cpp
  Registration.cpp

  LINK_LIBS
  PluckPasses
  PluckTarget
  )
