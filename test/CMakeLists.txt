configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

add_pluck_tool(pluck-test-collectives Kernels/pluck-test-collectives.cpp
  LINK_LIBS PluckPipelines)

find_program(PLUCK_LIT NAMES lit llvm-lit HINTS "${LLVM_TOOLS_BINARY_DIR}")
add_custom_target(check-pluck
  COMMAND "${PLUCK_LIT}" -sv "${CMAKE_CURRENT_BINARY_DIR}"
  USES_TERMINAL)
add_dependencies(check-pluck pluck-compile pluck-opt pluck-run PluckPlugin)
