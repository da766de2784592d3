add_pluck_library(PluckTransforms
  BufferizationModels.cpp
  Bufferize.cpp
  Buffers.cpp
  CheckProgram.cpp
  FormDispatches.cpp
  InPlace.cpp
  InsertShapeChecks.cpp
  NumberFaultSites.cpp
  PlanWorkspace.cpp
  TilingModels.cpp

  LINK_LIBS
  PluckDialect
  )
