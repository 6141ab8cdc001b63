target_sources(AttnCompiler PRIVATE Chip.c Schedule.c Tiling.c)
