target_sources(AttnCompiler PRIVATE Buffers.c ExpandMath.c KernelsToLlvm.c Passes.c Registration.c
                                    SmallFloats.c SplitKv.c)

add_subdirectory(Blockwise)
add_subdirectory(Cpu)
