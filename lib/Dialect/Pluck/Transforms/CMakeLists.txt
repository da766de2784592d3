add_pluck_library(PluckTransforms
  Passes.cpp

  LINK_LIBS
  PluckDialect
  )
