add_pluck_library(PluckPipelines
  Registration.cpp

  LINK_LIBS
  PluckTarget
  PluckTransforms
  )
