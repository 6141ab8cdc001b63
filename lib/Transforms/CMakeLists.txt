target_sources(AttnCompiler PRIVATE ExpandMath.c Passes.c Registration.c)
