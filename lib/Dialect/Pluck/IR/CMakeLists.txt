add_pluck_library(PluckDialect
  HostOps.cpp
  PluckDialect.cpp
  )
