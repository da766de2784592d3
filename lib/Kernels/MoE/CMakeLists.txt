target_sources(PluckKernels PRIVATE
  Combine.cpp
  Dispatch.cpp
  Gate.cpp
  GateLayout.cpp
  Quantize.cpp
  ReRouting.cpp
  )
