target_sources(AttnCompiler PRIVATE Guards.c)
