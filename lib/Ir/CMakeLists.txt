target_sources(AttnCompiler PRIVATE Arithmetic.c Boxes.c Builder.c Diagnostics.c Generic.c Ir.c Map.c
                                    Outline.c Pointwise.c Record.c ScalarOps.c TensorTypes.c Tidy.c)
