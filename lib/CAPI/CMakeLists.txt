add_pluck_library(PluckCAPI CAPI.cpp LINK_LIBS PluckPipelines)
# libMLIR lacks MLIR's C API. Its own target would add a second, static MLIR.
target_link_libraries(PluckCAPI INTERFACE $<TARGET_FILE:MLIRCAPIIR>)
