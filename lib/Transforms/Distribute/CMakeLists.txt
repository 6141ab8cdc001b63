target_sources(
  AttnCompiler
  PRIVATE Arguments.c Distribute.c Elements.c Exchanges.c FloatCasts.c GlobalMemory.c Grid.c
          LaneVectors.c LdsMemory.c MatrixProducts.c PartialResults.c Roles.c Scope.c Statements.c
          WarpgroupProducts.c WideLoads.c WideStores.c Amd/Amd.c Nvidia/Nvidia.c
          Nvidia/Wgmma.c)
