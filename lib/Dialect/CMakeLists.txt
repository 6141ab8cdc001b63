target_sources(AttnCompiler PRIVATE Bufferize.c BuildOps.c Problem.c Strides.c Verify.c
               VerifyAttention.c VerifyCombine.c VerifyScore.c VerifySoftmax.c VerifyTiles.c)
