add_pluck_library(PluckBuilder
  ControlFlow.cpp
  Picker.cpp
  Rules/AdditiveMask.cpp
  Rules/Norm.cpp
  Rules/Sampling.cpp
  Rules/SmallFloat.cpp
  Scalar.cpp
  TensorBuilder.cpp

  LINK_LIBS
  PluckDialect
  )
