target_sources(AttnCompiler PRIVATE
  AllocateOnDevice.c Buffers.c Dropout.c ExpandMath.c Interleave.c KernelLaunch.c KernelsToLlvm.c MergeKernels.c
  Passes.c Quantize.c RegisterHostMemory.c Registration.c ScoreOps.c Serialize.c SmallFloats.c
  SplitCount.c SplitKv.c ValueSlices.c)

add_subdirectory(Blockwise)
add_subdirectory(Cpu)
add_subdirectory(Distribute)
add_subdirectory(Fuse)
add_subdirectory(Linalg)
add_subdirectory(Raise)
add_subdirectory(Schedule)
