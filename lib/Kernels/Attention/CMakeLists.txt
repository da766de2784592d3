target_sources(PluckKernels PRIVATE
  Choice.cpp
  Gradient.cpp
  ListMerge.cpp
  ListPlan.cpp
  ListTiles.cpp
  Plan.cpp
  Rows.cpp
  RowSums.cpp
  Sweep.cpp
  Tiles.cpp
  TileStream.cpp
  )
