// A blockwise kernel on its way through the GPU's passes. `attn.stage` names the last that it has
// been through, so IR that was printed after any of them can be given to the whole pipeline again.
#ifndef ATTN_TRANSFORMS_SCHEDULE_GPUKERNEL_H
#define ATTN_TRANSFORMS_SCHEDULE_GPUKERNEL_H

#include "Configure/Config.h"
#include "Dialect/Kernel.h"

typedef enum Stage {
  STAGE_BARE,
  STAGE_CONFIGURED,
  STAGE_LAYOUTS,
  STAGE_PIPELINED,
  STAGE_ALLOCATED,
  STAGE_BARRIERS,
  STAGE_DISTRIBUTED,
} Stage;

typedef struct GpuKernel {
  Arena *arena;
  MlirOperation op;
  Config config;
  const Chip *chip;
  int threads; ///< Without the producer's.
} GpuKernel;

static inline int stagingThreads(const GpuKernel *kernel) {
  return stagingWaves(&kernel->config.schedule) * kernel->chip->waveSize;
}

static inline int launchedThreads(const GpuKernel *kernel) {
  return kernel->threads + producerWaves(&kernel->config.schedule) * kernel->chip->waveSize;
}

/// Takes back the tiles that were hoisted out of a kernel, refuses ops, types and sizes that no
/// GPU kernel can have, and legalizes the rest. Everything else relies on it.
bool prepareKernel(Arena *arena, MlirOperation kernel);
/// Reads the config of a kernel that is ready for `stage`, and checks its layouts.
bool readGpuKernel(Arena *arena, MlirOperation op, const Options *options, Stage stage,
                   GpuKernel *kernel);
/// Calls `advance` on each kernel that has not reached `stage`. `attn-assign-layouts` may run
/// again.
bool advanceKernels(MlirOperation module, const Options *options, Stage stage,
                    bool (*advance)(const GpuKernel *kernel));

/// Reads the products, and checks that the config suits them.
bool readScheduledShape(const GpuKernel *kernel, KernelShape *shape);
/// For a contraction or an `attn.mma`.
const MatrixOp *instructionOf(const GpuKernel *kernel, MlirOperation product);
/// What every buffer's offset is a multiple of.
int ldsAlignment(const GpuKernel *kernel);
/// Checks that each buffer has a place of its own while it is live, and each exchange its scratch.
bool checkAllocations(const GpuKernel *kernel);
/// Erases the kernel's unused values.
void eraseUnusedValues(const GpuKernel *kernel);

#endif
