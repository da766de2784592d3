# What `cmake --install` adds to the targets: headers, ODS and the package.

include(CMakePackageConfigHelpers)

install(DIRECTORY include/ "${PROJECT_BINARY_DIR}/include/pluck"
  DESTINATION include COMPONENT PluckDevelopment
  FILES_MATCHING PATTERN "*.h" PATTERN "*.td" PATTERN "*.h.inc"
  PATTERN CMakeFiles EXCLUDE)
install(FILES LICENSE DESTINATION share/doc/pluck COMPONENT PluckDevelopment)

configure_file(cmake/PluckConfig.cmake.in package/PluckConfig.cmake @ONLY)
write_basic_package_version_file(package/PluckConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion)
install(DIRECTORY "${PROJECT_BINARY_DIR}/package/"
  DESTINATION lib/cmake/pluck COMPONENT PluckDevelopment)
install(EXPORT PluckTargets NAMESPACE Pluck::
  DESTINATION lib/cmake/pluck COMPONENT PluckDevelopment)
