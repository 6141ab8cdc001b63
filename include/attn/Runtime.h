// Launches compiled attention from its code object and its manifest. See docs/c-api.md.
//
// libAttnRuntime holds this part alone and links no LLVM. libAttn holds it too, and adds the
// simulated devices. Every function may be called from several threads, on the same objects too.
#ifndef ATTN_RUNTIME_H
#define ATTN_RUNTIME_H

#include "attn/Error.h"
#include "attn/Tensor.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Such as "0.1.0".
const char *attnVersion(void);

// Tensors

/// A row-major view of the caller's memory.
AttnTensor attnTensorView(void *data, AttnType type, int rank, const int64_t *shape);
/// Releases a result that the library allocated, and zeroes the tensor.
void attnTensorFree(AttnTensor *tensor);

/// The arguments and the results of a function, in its order. A function on memrefs writes to
/// some of its arguments. A scalar argument has rank 0, and its data is always on the host.
/// What is written must not share a byte with any other tensor, or with itself.
typedef struct AttnCall {
  const AttnTensor *arguments;
  int argumentCount;
  AttnTensor *results;
  int resultCount;
} AttnCall;

// Devices: "hip" and "cuda" are the calling thread's current GPU; "sim:CHIP" is the simulator.

typedef struct AttnChip {
  char name[64];
  int ordinal; ///< Which of the machine's GPUs it is.
} AttnChip;

/// The chip to compile for, such as "gfx942:sramecc+:xnack-".
bool attnDeviceChip(const char *device, AttnChip *chip, AttnError *error);

// Modules

/// A code object loaded on a device.
typedef struct AttnModule AttnModule;
/// It lives as long as its module.
typedef struct AttnFunction AttnFunction;

/// Neither `manifest` nor `codeObject` is needed afterwards. Returns null on failure.
AttnModule *attnModuleLoad(const char *device, const char *manifest, size_t manifestSize,
                           const void *codeObject, size_t codeObjectSize, AttnError *error);
void attnModuleUnload(AttnModule *module);

/// A null `name` asks for the only function. Returns null on failure.
const AttnFunction *attnModuleFunction(const AttnModule *module, const char *name,
                                       AttnError *error);

// Device data

enum { ATTN_WORKSPACE_ALIGNMENT = 256 };

/// From the arguments' shapes, gives each result its type, shape and strides, and null data, and
/// says how much workspace the launch needs.
bool attnFunctionPlan(const AttnFunction *function, const AttnCall *call, size_t *workspaceBytes,
                      AttnError *error);

/// Enqueues the kernels on `stream`. On a GPU it never allocates, waits or reads device memory, so
/// a graph can capture it. The simulator's memory is the host's, and it finishes before returning.
/// The workspace needs no clearing.
bool attnFunctionLaunch(const AttnFunction *function, const AttnCall *call, void *workspace,
                        size_t workspaceBytes, void *stream, AttnError *error);

// Host data

/// All zero is the default.
typedef struct AttnRunOptions {
  /// Called now and then on the calling thread. Returning false cancels the run.
  bool (*progress)(void *context, uint64_t done, uint64_t total);
  void *progressContext;

  /// On a GPU, the kernels' measured time is added here.
  double *milliseconds;
  /// With `milliseconds`: after one run to warm up, time the mean of this many. 0 times one run.
  int repeats;

  unsigned skippedChecks;    ///< On the simulator; see attn/Sim.h.
  int threads;               ///< At most, on the simulator and on "cpu"; see docs/cpu.md.
  struct AttnReport *report; ///< Null, except in attn's own tools: runs the cycle model.

  /// The least time between two calls of `progress`, for a callback that is dear.
  double progressSeconds;
} AttnRunOptions;

/// Runs on tensors in host memory, of any strides, and waits. A result whose `data` is null is
/// allocated, for the caller to free after a run that succeeds. `options` may be null.
bool attnFunctionRun(const AttnFunction *function, const AttnCall *call,
                     const AttnRunOptions *options, AttnError *error);

#ifdef __cplusplus
}
#endif

#endif
