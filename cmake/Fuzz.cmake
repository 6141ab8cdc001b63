# libFuzzer targets, in a Clang build with ATTN_SANITIZE. The target `fuzz` runs each of them for
# $FUZZ_SECONDS. Only SOURCES guide the fuzzer, so list the reader's files there too. SEEDS is a
# command that fills the directory which is appended to it.
add_custom_target(fuzz)

function(attn_add_fuzzer name)
  if(NOT ATTN_SANITIZE OR NOT CMAKE_C_COMPILER_ID MATCHES "Clang")
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 fuzzer "" "" "SOURCES;LIBRARIES;SEEDS")
  add_executable(${name} EXCLUDE_FROM_ALL ${fuzzer_SOURCES})
  target_compile_options(${name} PRIVATE -fsanitize=fuzzer)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  target_link_libraries(${name} PRIVATE ${fuzzer_LIBRARIES})

  set(corpus ${CMAKE_CURRENT_BINARY_DIR}/${name}-corpus)
  if(NOT fuzzer_SEEDS)
    set(fuzzer_SEEDS ${CMAKE_COMMAND} -E true)
  endif()
  add_custom_target(run-${name}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${corpus}
    COMMAND ${fuzzer_SEEDS} ${corpus}
    COMMAND sh -c "exec \"$0\" \"$1\" -verbosity=0 -print_final_stats=1 -max_total_time=\${FUZZ_SECONDS:-20}"
            $<TARGET_FILE:${name}> ${corpus}
    VERBATIM USES_TERMINAL)
  add_dependencies(run-${name} ${name})
  add_dependencies(fuzz run-${name})
endfunction()
