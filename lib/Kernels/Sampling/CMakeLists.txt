target_sources(PluckKernels PRIVATE
  Passes.cpp
  Plan.cpp
  Row.cpp
  Sample.cpp
  Survey.cpp
  )
