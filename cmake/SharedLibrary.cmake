# A shared library that is installed, and exports only the symbols that match `pattern`.
function(attn_add_shared_library name pattern)
  add_library(${name} SHARED ${ARGN})
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${name}.map)
  file(CONFIGURE OUTPUT ${script} CONTENT "{ global: ${pattern}; local: *; };\n")
  target_link_options(${name} PRIVATE "LINKER:--version-script=${script}")
  target_include_directories(${name} INTERFACE $<INSTALL_INTERFACE:include>)
  install(TARGETS ${name} EXPORT AttnTargets LIBRARY DESTINATION lib)
endfunction()
