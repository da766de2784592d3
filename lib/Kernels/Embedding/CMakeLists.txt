target_sources(PluckKernels PRIVATE
  Bags.cpp
  Gradient.cpp
  Lookup.cpp
  Segments/EntryTable.cpp
  Segments/Finish.cpp
  Segments/Optimizer.cpp
  Segments/PieceSum.cpp
  Segments/Reduction.cpp
  Segments/SegmentedSum.cpp
  Update.cpp
  )
