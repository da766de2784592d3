add_pluck_library(PluckFusion
  BatchTables.cpp
  Concatenations.cpp
  FuseDispatches.cpp
  FuseElements.cpp
  FuseRows.cpp
  FuseTables.cpp
  Views.cpp

  LINK_LIBS
  PluckElements
  PluckTransforms
  )
