target_sources(AttnCompiler PRIVATE ToLinalg.c UnfusedScores.c)
