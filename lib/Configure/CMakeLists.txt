target_sources(AttnCompiler PRIVATE Config.c Estimate.c KernelShape.c Producer.c Schedule.c
                                    TallTiles.c Tiling.c Warpgroups.c WithoutProducts.c)
