set(LLVM_TARGET_DEFINITIONS PluckBase.td)
mlir_tablegen(PluckDialect.h.inc -gen-dialect-decls -dialect=pluck)
mlir_tablegen(PluckDialect.cpp.inc -gen-dialect-defs -dialect=pluck)

set(LLVM_TARGET_DEFINITIONS Enums.td)
mlir_tablegen(Enums.h.inc -gen-enum-decls)
mlir_tablegen(Enums.cpp.inc -gen-enum-defs)

set(LLVM_TARGET_DEFINITIONS Operator.td)
mlir_tablegen(Operator.h.inc -gen-op-interface-decls)
mlir_tablegen(Operator.cpp.inc -gen-op-interface-defs)

# Each family of ops has its own header, and registers itself from its own file.
foreach(family Attention Bag Combine Dispatch Embedding Host MoE TopK)
  set(LLVM_TARGET_DEFINITIONS ${family}Ops.td)
  mlir_tablegen(${family}Ops.h.inc -gen-op-decls)
  mlir_tablegen(${family}Ops.cpp.inc -gen-op-defs)
endforeach()

set(LLVM_TARGET_DEFINITIONS PluckOps.td)
mlir_tablegen(PluckOps.md -gen-op-doc)
add_pluck_tablegen_target(PluckOpsIncGen)
