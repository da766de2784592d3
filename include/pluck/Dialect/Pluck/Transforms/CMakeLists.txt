set(LLVM_TARGET_DEFINITIONS Passes.td)
mlir_tablegen(Passes.h.inc -gen-pass-decls -name PluckTransform)
add_pluck_tablegen_target(PluckTransformPassesIncGen)
