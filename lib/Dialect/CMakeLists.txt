target_sources(AttnCompiler PRIVATE
  Bufferize.c BuildOps.c Cache.c Combiner.c Derivatives.c Kernel.c Problem.c Product.c Strides.c
  Verify.c VerifyAppend.c VerifyAttention.c VerifyCombine.c VerifyScheduled.c VerifyScore.c
  VerifySoftmax.c VerifyTiles.c)

# The generator reads the table too, and links no LLVM.
add_library(AttnClauses STATIC Clauses.c)
target_link_libraries(AttnClauses PUBLIC AttnBase)
target_link_libraries(AttnCompiler PUBLIC AttnClauses)
