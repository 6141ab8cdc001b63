# One thin main each.
add_executable(attn-opt attn-opt.cpp)
target_link_libraries(attn-opt PRIVATE AttnCompiler AttnGlueFlags)

add_library(AttnToolSupport STATIC CommandLine.c Progress.c)
target_link_libraries(AttnToolSupport PUBLIC AttnDriver)
foreach(tool attn-compile attn-run)
  add_executable(${tool} ${tool}.c)
  target_link_libraries(${tool} PRIVATE AttnToolSupport)
endforeach()

add_executable(attn-gen attn-gen.c)
target_link_libraries(attn-gen PRIVATE AttnGenerate)
