add_pluck_library(PluckToLinalg
  PluckToLinalg/Attention.cpp
  PluckToLinalg/Candidates.cpp
  PluckToLinalg/Embedding.cpp
  PluckToLinalg/EmbeddingGradient.cpp
  PluckToLinalg/Gate.cpp
  PluckToLinalg/Ids.cpp
  PluckToLinalg/MoE.cpp
  PluckToLinalg/PluckToLinalg.cpp
  PluckToLinalg/RadixSort.cpp
  PluckToLinalg/RowSums.cpp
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
  PluckToGPU/AllocateScratch.cpp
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

add_pluck_library(PluckRaise
  Raise/IREE.cpp
  Raise/Raise.cpp
  Raise/RaiseToPluck.cpp
  Raise/StableHLO.cpp
  Raise/StableHLOGather.cpp
  Raise/Torch.cpp
  Raise/TorchOnLinalg.cpp
  Raise/Upstream.cpp

  LINK_LIBS
  PluckToLinalg
  )

add_pluck_library(PluckSharding
  Sharding/Cut.cpp
  Sharding/EmitCollectives.cpp
  Sharding/LowerCollectives.cpp
  Sharding/Partition.cpp
  Sharding/Parts.cpp
  Sharding/Selection.cpp
  Sharding/ShardingModels.cpp
  Sharding/Structured.cpp

  LINK_LIBS
  PluckElements
  PluckTransforms
  )

add_library(PluckPasses INTERFACE)
target_link_libraries(PluckPasses INTERFACE
  PluckElements PluckHostToEmitC PluckRaise PluckSharding PluckToGPU)
pluck_export(PluckPasses Passes)
