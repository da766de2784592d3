pluck_embed_text(Tuning/Defaults.json Defaults.inc)

add_pluck_library(PluckKernels
  Launch/Batch.cpp
  Launch/Buffer.cpp
  Launch/Host.cpp
  Launch/Kernel.cpp
  Launch/TensorMap.cpp
  Tuning/AttentionPolicy.cpp
  Tuning/ElementsPolicy.cpp
  Tuning/EmbeddingPolicy.cpp
  Tuning/MoEPolicy.cpp
  Tuning/Policy.cpp
  Tuning/TopKPolicy.cpp
  Tuning/Tunables.cpp

  LINK_LIBS
  PluckBuilder
  PluckTarget
  )

add_subdirectory(Attention)
add_subdirectory(Elements)
add_subdirectory(Embedding)
add_subdirectory(MoE)
add_subdirectory(Primitives)
add_subdirectory(Sampling)
add_subdirectory(TopK)
