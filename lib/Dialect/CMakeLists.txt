target_sources(AttnCompiler PRIVATE
  Bufferize.c BuildOps.c Cache.c Canonicalize.c Combiner.c Derivatives.c Destinations.c Kernel.c
  Problem.c Product.c ResultShapes.c Strides.c TileAttention.c
  Verify.c VerifyAppend.c VerifyAttention.c VerifyCombine.c VerifyScheduled.c VerifyScore.c
  VerifySoftmax.c VerifyTiles.c)

# The generator reads the table too, and links no LLVM.
add_library(AttnClauses STATIC Clauses.c)
target_link_libraries(AttnClauses PUBLIC AttnBase)
target_link_libraries(AttnCompiler PUBLIC AttnClauses)
