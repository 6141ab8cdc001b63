# The installed tree can be moved: it finds its own parts by relative paths, and LLVM where it was.
include(CMakePackageConfigHelpers)

install(TARGETS attn-compile attn-gen attn-opt attn-run attn-sim EXPORT AttnTargets
        RUNTIME DESTINATION bin)
install(TARGETS AttnPlugin EXPORT AttnTargets LIBRARY DESTINATION lib)
install(DIRECTORY include/attn DESTINATION include)
install(FILES LICENSE DESTINATION share/doc/attn)

write_basic_package_version_file(AttnConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT AttnTargets NAMESPACE Attn:: DESTINATION lib/cmake/Attn)
set(attn_mlir_include_dirs ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
list(REMOVE_DUPLICATES attn_mlir_include_dirs)
configure_file(cmake/AttnConfig.cmake.in AttnConfig.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/AttnConfig.cmake ${PROJECT_BINARY_DIR}/AttnConfigVersion.cmake
        DESTINATION lib/cmake/Attn)
