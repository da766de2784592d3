target_sources(PluckKernels PRIVATE
  ArgMax.cpp
  Block.cpp
  BlockPlan.cpp
  Candidates.cpp
  Choice.cpp
  Large.cpp
  Narrow.cpp
  Problem.cpp
  Ranks.cpp
  Segment.cpp
  Team.cpp
  TeamBound.cpp
  TeamPlan.cpp
  Tile.cpp
  Warp.cpp
  WarpSelection.cpp
  )
