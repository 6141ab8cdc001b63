// The passes and pipelines. Passes.c has a row for each, which is all that registers it.
#ifndef ATTN_TRANSFORMS_PASSES_H
#define ATTN_TRANSFORMS_PASSES_H

#include "Glue/Glue.h"
#include "Options/Options.h"

typedef struct VendorPasses {
  const char *pipeline, *distribution;
} VendorPasses;

typedef struct PassRow {
  const char *name, *help;
  unsigned options;     ///< A set of OptionGroup.
  const char *dialects; ///< Those whose ops, types or attributes it creates, separated by spaces.
  bool readsUserIr;     ///< What users write, and so may be past the limits.
  bool runsOnAnyOp;     ///< Otherwise on a `builtin.module`.
  const VendorPasses *vendor; ///< If set, it refuses the other vendor's chips.

  // A row has one of these three.
  bool (*run)(MlirOperation module, const Options *options);
  /// For a pass that runs other passes on ops that it picks.
  bool (*drive)(MlirOperation module, const Options *options, const PipelineRunner *runner);
  /// A pipeline, ending in null. A step is textual pipeline, or the name of one of our passes or
  /// pipelines, which is then given the options that it takes.
  const char *const *steps;
} PassRow;

extern const VendorPasses vendorPasses[]; ///< By `Vendor`.
extern const PassRow passRows[];
extern const int passRowCount;
const PassRow *findPass(const char *name); ///< Null if it is not ours.

/// Makes upstream's dialects, extensions, passes and LLVM translations known to the context, and
/// ours. Dialects load when they are first used.
void registerEverything(MlirContext context);

/// Appends one of our passes or pipelines. It takes those of `options` that it has.
bool addPasses(MlirOpPassManager manager, const char *name, const Options *options,
               AttnError *error);

// Each pass reports its failure at an op, and returns false.

bool raiseAttention(MlirOperation module, const Options *options);
bool splitKv(MlirOperation module, const Options *options);
bool toBlockwise(MlirOperation module, const Options *options);
bool fuseIntoKernels(MlirOperation module, const Options *options);
bool configureKernels(MlirOperation module, const Options *options);
bool assignLayouts(MlirOperation module, const Options *options);
bool pipelineKernels(MlirOperation module, const Options *options);
bool allocateKernelsLds(MlirOperation module, const Options *options);
bool placeBarriers(MlirOperation module, const Options *options);
bool distributeKernels(MlirOperation module, const Options *options, const PipelineRunner *runner);
bool interleaveKernels(MlirOperation module, const Options *options);
bool serializeKernels(MlirOperation module, const Options *options);
bool allocateOnDevice(MlirOperation module, const Options *options);
bool registerHostMemory(MlirOperation module, const Options *options);
bool toLinalg(MlirOperation module, const Options *options);
bool expandMath(MlirOperation root, const Options *options);
bool kernelsToLlvm(MlirOperation module, const Options *options, const PipelineRunner *runner);
bool blockwiseToCpu(MlirOperation module, const Options *options);
bool prepareTensors(MlirOperation module, const Options *options);
bool finishBuffers(MlirOperation module, const Options *options);
bool outlineLoops(MlirOperation module, const Options *options);
bool hideBf16(MlirOperation module, const Options *options);
bool expandFloats(MlirOperation module, const Options *options);

#endif
