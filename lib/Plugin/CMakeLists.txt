add_library(PluckPlugin MODULE PluckPlugin.cpp)
pluck_configure_target(PluckPlugin PluckPipelines)
pluck_export(PluckPlugin Plugin)
set_target_properties(PluckPlugin PROPERTIES PREFIX "")
target_compile_definitions(PluckPlugin PRIVATE
  PLUCK_VERSION="${PROJECT_VERSION}")
