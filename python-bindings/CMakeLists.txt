# The native half of the wheel, which scikit-build-core installs into the package's folder: the
# usual tree, with ld.lld and every library that a bare Linux lacks.
find_program(ATTN_LLD ld.lld HINTS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)
find_program(ATTN_PATCHELF patchelf REQUIRED)
file(REAL_PATH ${ATTN_LLD} linker)

install(CODE "
  set(linker \"${linker}\")
  set(patchelf \"${ATTN_PATCHELF}\")
  set(library \"$<TARGET_FILE:Attn>\")
  include(\"${CMAKE_CURRENT_SOURCE_DIR}/Bundle.cmake\")")
