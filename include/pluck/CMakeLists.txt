add_subdirectory(Conversion)
add_subdirectory(Dialect/Pluck/IR)
add_subdirectory(Dialect/Pluck/Transforms)
