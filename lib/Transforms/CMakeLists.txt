target_sources(AttnCompiler PRIVATE Buffers.c ExpandMath.c Passes.c Registration.c SplitKv.c)

add_subdirectory(Blockwise)
