set(LLVM_TARGET_DEFINITIONS Passes.td)
mlir_tablegen(Passes.h.inc -gen-pass-decls -name PluckConversion)
mlir_tablegen(Passes.md -gen-pass-doc)
add_pluck_tablegen_target(PluckConversionPassesIncGen)
