target_sources(AttnCompiler PRIVATE Chip.c Cpu.c)
