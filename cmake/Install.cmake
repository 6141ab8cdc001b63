# The installed tree can be moved: it finds its own parts by relative paths, and LLVM where it was.
include(CMakePackageConfigHelpers)

install(TARGETS attn-compile attn-gen attn-opt attn-run attn-sim EXPORT AttnTargets
        RUNTIME DESTINATION bin)
install(TARGETS AttnPlugin EXPORT AttnTargets LIBRARY DESTINATION lib)
install(DIRECTORY include/attn DESTINATION include)
install(FILES LICENSE DESTINATION share/doc/attn)

write_basic_package_version_file(AttnConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT AttnTargets NAMESPACE Attn:: FILE AttnConfig.cmake DESTINATION lib/cmake/Attn)
install(FILES ${PROJECT_BINARY_DIR}/AttnConfigVersion.cmake DESTINATION lib/cmake/Attn)
