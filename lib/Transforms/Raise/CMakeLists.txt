target_sources(AttnCompiler PRIVATE Band.c Clauses.c Emit.c Evaluate.c Formula.c Frame.c Index.c
                                    LoneSoftmax.c
                                    Plan.c Raise.c Read.c ReadLinalg.c ReadTosa.c Rewrite.c Shapes.c
                                    Softmax.c Term.c Uses.c)
