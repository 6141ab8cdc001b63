# The C API. The tools link it statically, since they use its internals too.
add_library(AttnDriver STATIC
  AsWritten.c UnknownOps.c Widen.c
  DescribeClauses.c Compile.c Header.c HostCalls.c HostChecks.c HostCode.c HostServices.c Interface.c Launches.c
  Mlir.c ModelProgram.c Partition.c Run.c Session.c ManifestArguments.c VerifyOutputs.c)
target_sources(AttnDriver PRIVATE DeviceMemory.c Express.c HostViews.c ShareKernels.c Threads.c
                                  ViewBounds.c WholeFunctions.c)
# The linker keeps the first copy of each of MLIR's templates, and the glue's are not optimised.
# As a flag, this archive is not merged with its later mention.
target_link_libraries(AttnDriver PUBLIC "-Wl,$<TARGET_FILE:MLIRCAPIIR>")
target_link_libraries(AttnDriver PUBLIC AttnDevices AttnGenerate AttnReference
                      $<TARGET_FILE:MLIRCAPIExecutionEngine> MLIRExecutionEngineShared)

attn_add_shared_library(Attn "attn*" Mlir.c)
target_link_libraries(Attn PRIVATE AttnDriver)
# Nothing in the library calls these, so the linker must be told to keep their files.
target_link_options(Attn PRIVATE "LINKER:-u,attnProgramModel,-u,attnProgramRun,-u,attnFunctionLaunch,-u,attnClause")
