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
  PluckToLinalg/Scan.cpp
  PluckToLinalg/Selection.cpp
  PluckToLinalg/TensorBuilder.cpp
  PluckToLinalg/TopK.cpp

  LINK_LIBS
  PluckKernels
  )

add_pluck_library(PluckElements
  Elements/Arithmetic.cpp
  Elements/Assertions.cpp
  Elements/ElementBuilder.cpp
  Elements/FuseDispatches.cpp
  Elements/FuseElements.cpp
  Elements/HostCode.cpp
  Elements/LowerLinalg.cpp
  Elements/LowerTensor.cpp
  Elements/LowerToElements.cpp
  Elements/SimplifyLinalg.cpp
  Elements/Views.cpp

  LINK_LIBS
  PluckAnalysis
  PluckToLinalg
  )

add_pluck_library(PluckToGPU
  PluckToGPU/AllocateScratch.cpp
  PluckToGPU/EmitKernels.cpp
  PluckToGPU/SharedKernels.cpp

  LINK_LIBS
  PluckAnalysis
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
  Raise/Attention.cpp
  Raise/Bags.cpp
  Raise/IREE.cpp
  Raise/Lookups.cpp
  Raise/LowerForeignOps.cpp
  Raise/Raise.cpp
  Raise/RaiseToPluck.cpp
  Raise/Scan.cpp
  Raise/Scatter.cpp
  Raise/Softmax.cpp
  Raise/Sort.cpp
  Raise/StableHLO.cpp
  Raise/StableHLOGather.cpp
  Raise/Torch.cpp
  Raise/TorchOperators.cpp
  Raise/Upstream.cpp

  LINK_LIBS
  PluckElements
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
