target_sources(AttnCompiler PRIVATE Attention.c Combine.c OnlineSoftmax.c ScoreRegion.c Scores.c
                                    Tiles.c ToBlockwise.c WorkItem.c)
