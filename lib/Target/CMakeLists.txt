add_pluck_library(PluckTarget
  Chip.cpp

  LINK_LIBS
  PluckDialect
  )
