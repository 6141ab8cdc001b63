target_sources(AttnCompiler PRIVATE
  Average.c Band.c Emit.c Erase.c Evaluate.c Explain.c Foreign.c Formula.c Frame.c Index.c
  LoneSoftmax.c MatchClauses.c MatchSoftmax.c Paging.c Plan.c Raise.c Read.c ReadLinalg.c ReadTosa.c
  Rewrite.c Shapes.c Span.c Tabulate.c Term.c Uses.c)
