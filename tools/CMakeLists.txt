add_subdirectory(pluck-opt)
