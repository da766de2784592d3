add_pluck_library(PluckAnalysis
  Fingerprint.cpp
  SizeAlgebra.cpp
  Structured.cpp
  LINK_LIBS
  PluckDialect
  )
