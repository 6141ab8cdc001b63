target_sources(AttnCompiler PRIVATE Accesses.c BlockwiseToCpu.c Chunks.c HideBf16.c OutlineLoops.c Products.c
                                    Reductions.c RestOfFunction.c)
