get_target_property(simulator AttnSim SOURCES)
get_target_property(options AttnSim COMPILE_OPTIONS)
list(TRANSFORM simulator PREPEND ${PROJECT_SOURCE_DIR}/lib/Sim/)
set_source_files_properties(${simulator} PROPERTIES COMPILE_OPTIONS "${options}")
attn_add_fuzzer(fuzz-code-object SOURCES fuzz-code-object.c ${simulator}
                LIBRARIES AttnBase LLVM
                SEEDS ${CMAKE_COMMAND} -E env ATTN_BUILD=${PROJECT_BINARY_DIR}
                      python3 ${CMAKE_CURRENT_SOURCE_DIR}/code_object_seeds.py)
