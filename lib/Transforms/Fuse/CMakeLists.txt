target_sources(AttnCompiler PRIVATE Fuse.c FuseLoads.c FuseStores.c Fusion.c)
