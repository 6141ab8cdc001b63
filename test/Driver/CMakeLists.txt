add_executable(api-checks Inputs/ApiChecks.c)
set_target_properties(api-checks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)
target_link_libraries(api-checks PRIVATE Attn $<TARGET_FILE:MLIRCAPIIR> MLIR LLVM stdc++)
add_dependencies(check-lit api-checks)
