configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

find_program(PLUCK_LIT NAMES lit llvm-lit HINTS "${LLVM_TOOLS_BINARY_DIR}")
add_custom_target(check-pluck
  COMMAND "${PLUCK_LIT}" -sv "${CMAKE_CURRENT_BINARY_DIR}"
  USES_TERMINAL)
add_dependencies(check-pluck pluck-opt PluckPlugin)
