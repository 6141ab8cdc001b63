target_sources(
  AttnCompiler
  PRIVATE Amd.c Conversions.c Elements.c Filler.c Grid.c Indices.c KeyLoops.c Layout.c Lds.c
          Lowering.c Memory.c Nvidia.c Packs.c Panels.c Pipeline.c Plan.c Products.c Reductions.c
          Signature.c SliceBuffers.c Slices.c Statements.c Streams.c Swizzle.c ToGpu.c Wgmma.c)
