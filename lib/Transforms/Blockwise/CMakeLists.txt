target_sources(AttnCompiler PRIVATE Attention.c Combine.c OnlineSoftmax.c ScoreRegion.c Scores.c
                                    PlainSoftmax.c Tiles.c ToBlockwise.c WorkItem.c)
