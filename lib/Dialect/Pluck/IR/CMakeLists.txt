# The internal ops and attributes, whose headers are not installed.
file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/Internal")
foreach(family DispatchOps HostOps)
  set(LLVM_TARGET_DEFINITIONS Internal/${family}.td)
  mlir_tablegen(Internal/${family}.h.inc -gen-op-decls)
  mlir_tablegen(Internal/${family}.cpp.inc -gen-op-defs)
endforeach()
set(LLVM_TARGET_DEFINITIONS Internal/HostOps.td)
mlir_tablegen(Internal/HostEnums.h.inc -gen-enum-decls)
mlir_tablegen(Internal/HostEnums.cpp.inc -gen-enum-defs)
set(LLVM_TARGET_DEFINITIONS Internal/ProgramAttrs.td)
mlir_tablegen(Internal/ProgramAttrs.h.inc -gen-attrdef-decls)
mlir_tablegen(Internal/ProgramAttrs.cpp.inc -gen-attrdef-defs)
add_pluck_tablegen_target(PluckInternalIncGen)

add_pluck_library(PluckDialect
  AttentionOps.cpp
  BagOps.cpp
  Bytecode.cpp
  Clauses.cpp
  EmbeddingOps.cpp
  EmbeddingSupport.cpp
  Internal/DispatchOps.cpp
  Internal/Elements.cpp
  Internal/HostOps.cpp
  Internal/Marks.cpp
  Internal/ProgramAttrs.cpp
  Internal/TableOps.cpp
  LoopNest.cpp
  MoEOps.cpp
  Operator.cpp
  OperatorSupport.cpp
  PluckDialect.cpp
  SampleOps.cpp
  TopKOps.cpp
  )
