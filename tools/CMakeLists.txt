add_subdirectory(pluck-compile)
add_subdirectory(pluck-opt)
add_subdirectory(pluck-run)
