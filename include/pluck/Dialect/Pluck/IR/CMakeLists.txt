set(LLVM_TARGET_DEFINITIONS PluckBase.td)
mlir_tablegen(PluckDialect.h.inc -gen-dialect-decls -dialect=pluck)
mlir_tablegen(PluckDialect.cpp.inc -gen-dialect-defs -dialect=pluck)

# Each family of ops has its own header, and registers itself from its own file.
foreach(family Host)
  set(LLVM_TARGET_DEFINITIONS ${family}Ops.td)
  mlir_tablegen(${family}Ops.h.inc -gen-op-decls)
  mlir_tablegen(${family}Ops.cpp.inc -gen-op-defs)
endforeach()
add_pluck_tablegen_target(PluckOpsIncGen)
