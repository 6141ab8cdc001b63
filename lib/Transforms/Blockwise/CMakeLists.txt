target_sources(AttnCompiler PRIVATE
  AppendKernel.c CacheBlocks.c
  AttentionKernel.c BackwardKernels.c BiasGradientKernel.c BlockListKernel.c BlockMapKernel.c
  Blocks.c CombineKernel.c Deal.c Doubts.c ForwardKernels.c Geometry.c Gradients.c KeyGradientKernel.c OnlineSoftmax.c
  QueryGradientKernel.c ScoreRegion.c Scores.c Sequence.c SoftmaxKernel.c TableGradientKernels.c
  Tiles.c ToBlockwise.c WorkItem.c)
