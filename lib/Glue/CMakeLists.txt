set(generated ${PROJECT_BINARY_DIR}/include/attn)
set(definitions ${PROJECT_SOURCE_DIR}/include/attn/AttnOps.td)
list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE include_flags)
file(MAKE_DIRECTORY ${generated})

function(attn_generate file generator)
  add_custom_command(
    OUTPUT ${generated}/${file}
    COMMAND mlir-tblgen -gen-${generator} ${include_flags} ${definitions} -o ${generated}/${file}
    DEPENDS ${definitions})
  target_sources(AttnGlue PRIVATE ${generated}/${file})
endfunction()

add_library(AttnGlue OBJECT Dialect.cpp Interfaces.cpp Passes.cpp)
attn_generate(AttnDialect.h.inc dialect-decls)
attn_generate(AttnDialect.cpp.inc dialect-defs)
attn_generate(AttnAttributes.h.inc attrdef-decls)
attn_generate(AttnAttributes.cpp.inc attrdef-defs)
attn_generate(AttnEnums.h.inc enum-decls)
attn_generate(AttnEnums.cpp.inc enum-defs)
attn_generate(AttnOps.h.inc op-decls)
attn_generate(AttnOps.cpp.inc op-defs)
target_include_directories(AttnGlue SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/include)

get_target_property(archive MLIRFuncDialect LOCATION)
file(STRINGS ${archive} clang_mark REGEX "IsTerminator<Empty>" LIMIT_COUNT 1)
string(COMPARE NOTEQUAL "${clang_mark}" "" built_by_clang)
set_source_files_properties(Dialect.cpp Interfaces.cpp PROPERTIES COMPILE_DEFINITIONS
                            ATTN_MLIR_BUILT_BY_CLANG=${built_by_clang})
if(ATTN_SANITIZE)
  # An attribute's storage inlines MLIR's allocator. Under ASan that would poison slabs which MLIR's
  # own, uninstrumented copy goes on to allocate from.
  set_source_files_properties(Dialect.cpp Interfaces.cpp PROPERTIES COMPILE_OPTIONS
                              -fno-sanitize=address)
endif()

# No time is spent in the glue, but most of the build's would be, optimising MLIR's templates.
add_library(AttnGlueFlags INTERFACE)
target_compile_options(AttnGlueFlags INTERFACE -O0 -fvisibility-inlines-hidden
                                               $<$<NOT:$<BOOL:${LLVM_ENABLE_RTTI}>>:-fno-rtti>)
target_compile_definitions(AttnGlueFlags INTERFACE ATTN_VERSION="${PROJECT_VERSION}"
                           $<$<NOT:$<BOOL:${LLVM_ENABLE_ASSERTIONS}>>:NDEBUG>)
target_link_libraries(AttnGlue PRIVATE AttnGlueFlags)
target_sources(AttnCompiler PRIVATE $<TARGET_OBJECTS:AttnGlue>)

add_library(AttnPlugin MODULE Plugin.cpp)
target_link_libraries(AttnPlugin PRIVATE AttnCompiler AttnGlueFlags)
target_link_options(AttnPlugin PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Plugin.exports)
