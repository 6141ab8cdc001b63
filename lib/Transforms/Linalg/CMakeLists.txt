target_sources(AttnCompiler PRIVATE ToLinalg.c Unfused.c UnfusedAppend.c UnfusedBackward.c
  UnfusedBlockMap.c UnfusedScores.c)
