add_pluck_library(PluckRunner
  Files.cpp

  LINK_LIBS
  PluckPipelines
  )
