add_pluck_library(PluckTransforms
  Branches.cpp
  BufferizationModels.cpp
  Bufferize.cpp
  Buffers.cpp
  CheckProgram.cpp
  FormDispatches.cpp
  InPlace.cpp
  InsertShapeChecks.cpp
  NumberFaultSites.cpp
  PlanWorkspace.cpp
  PoolConstants.cpp
  TilingModels.cpp

  LINK_LIBS
  PluckDialect
  )
