include(Lit.cmake)
add_subdirectory(Driver)
add_subdirectory(Runtime)
add_subdirectory(Tensor)
