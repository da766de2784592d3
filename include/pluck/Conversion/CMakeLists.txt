set(LLVM_TARGET_DEFINITIONS Passes.td)
mlir_tablegen(Passes.h.inc -gen-pass-decls -name PluckConversion)
add_pluck_tablegen_target(PluckConversionPassesIncGen)
