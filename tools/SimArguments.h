// The arguments that attn-sim passes to a kernel, each given as KIND:VALUE.
#ifndef ATTN_TOOLS_SIMARGUMENTS_H
#define ATTN_TOOLS_SIMARGUMENTS_H

#include "CommandLine.h"
#include "Tensor/Tensor.h"
#include "attn/Sim.h"

typedef struct SimArgument {
  uint64_t bits;
  uint32_t size;
  bool isBuffer, isWritable;
  Tensor tensor;
  const char *path; ///< Of a buffer.
  FileUse use;      ///< A file that changes in place counts as read: no output may replace it.
  struct SimArgument *pointees; ///< The arrays whose addresses `tensor` holds.
  int pointeeCount;
} SimArgument;

/// Fills in the launch's arguments and buffers. `arguments` has room for each of `texts`, and the
/// caller frees them, after a failure too.
bool bindArguments(const AttnSimKernel *kernel, const Repeated *texts, Arena *arena,
                   SimArgument *arguments, AttnSimLaunch *launch, AttnError *error);

bool declareArguments(const SimArgument *arguments, int count, Files *files, AttnError *error);
/// Sets its file, if it is an output.
bool saveArgument(const SimArgument *argument, Files *files, AttnError *error);
void freeArgument(SimArgument *argument);

bool isHiddenArgument(const AttnSimArgument *argument);

#endif
