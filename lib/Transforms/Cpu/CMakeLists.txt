target_sources(AttnCompiler PRIVATE BlockwiseToCpu.c Chunks.c Elementwise.c HideBf16.c LiveRows.c LoadsAndStores.c
                                    OutlineLoops.c Packing.c Products.c Reductions.c RestOfFunction.c RowAccesses.c
                                    Shuffles.c)
