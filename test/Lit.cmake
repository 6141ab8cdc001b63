# `check-lit` runs the lit tests. To run some of them: lit -v BUILD/test/Dialect
get_directory_property(options COMPILE_OPTIONS)
if("${CMAKE_C_FLAGS};${options}" MATCHES "-fsanitize=[a-z,]*address")
  set(runtime libasan.so)
  if(CMAKE_C_COMPILER_ID MATCHES "Clang")
    set(runtime libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so)
  endif()
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=${runtime}
                  OUTPUT_VARIABLE sanitizer_runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/sanitizer-runtime "${sanitizer_runtime}")
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

find_program(ATTN_LIT NAMES lit lit.py llvm-lit NAMES_PER_DIR
             HINTS ${LLVM_TOOLS_BINARY_DIR} ${LLVM_TOOLS_BINARY_DIR}/../build/utils/lit)
get_directory_property(tools DIRECTORY ${PROJECT_SOURCE_DIR}/tools BUILDSYSTEM_TARGETS)
add_custom_target(check-lit COMMAND ${ATTN_LIT} -sv ${CMAKE_CURRENT_BINARY_DIR} USES_TERMINAL)
add_dependencies(check-lit AttnPlugin ${tools})
