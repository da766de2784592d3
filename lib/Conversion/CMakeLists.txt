add_pluck_library(PluckToLinalg
  PluckToLinalg/Attention.cpp
  PluckToLinalg/Embedding.cpp
  PluckToLinalg/EmbeddingGradient.cpp
  PluckToLinalg/Gate.cpp
  PluckToLinalg/Ids.cpp
  PluckToLinalg/MoE.cpp
  PluckToLinalg/PluckToLinalg.cpp
  PluckToLinalg/Selection.cpp
  PluckToLinalg/TensorBuilder.cpp
  PluckToLinalg/TopK.cpp

  LINK_LIBS
  PluckKernels
  )

add_pluck_library(PluckElements
  Elements/Arithmetic.cpp
  Elements/ElementBuilder.cpp
  Elements/FuseDispatches.cpp
  Elements/FuseElements.cpp
  Elements/LowerLinalg.cpp
  Elements/LowerTensor.cpp
  Elements/LowerToElements.cpp
  Elements/Views.cpp

  LINK_LIBS
  PluckToLinalg
  )

add_pluck_library(PluckToGPU
  PluckToGPU/EmitKernels.cpp

  LINK_LIBS
  PluckKernels
  )

add_pluck_library(PluckHostToEmitC
  HostToEmitC/CText.cpp
  HostToEmitC/FlattenFunction.cpp
  HostToEmitC/HostToEmitC.cpp

  LINK_LIBS
  PluckDialect
  )
