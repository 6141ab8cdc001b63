// Building the ops of a scheduled kernel from products that have their layouts.
#ifndef ATTN_TRANSFORMS_SCHEDULE_SCHEDULEDOPS_H
#define ATTN_TRANSFORMS_SCHEDULE_SCHEDULEDOPS_H

#include "Ir/Map.h"
#include "Transforms/Schedule/GpuKernel.h"

/// What `attn-pipeline` knows of the kernel that it rewrites.
typedef struct Pipeliner {
  const GpuKernel *kernel;
  KernelShape shape;
  Map schedules;  ///< Each contraction's ProductSchedule.
  Map lhsBuffers; ///< The left operands that are in LDS.
} Pipeliner;

const ProductSchedule *scheduleOf(const Pipeliner *pipeliner, MlirOperation contract);

/// With a null `swizzle` it is scratch memory.
MlirValue allocateLds(Builder *b, MlirType element, int rows, int columns, MlirAttribute swizzle);
/// A buffer for one slice of the product's right operand.
int bufferColumnsOf(const Pipeliner *pipeliner, MlirOperation contract);
MlirValue allocateRhs(Builder *b, const Pipeliner *pipeliner, MlirOperation contract);
/// Where a slice of the product's right operand starts in that operand's source.
int firstColumnOf(const Pipeliner *pipeliner, MlirOperation contract, int slice);

/// Whether `tile` can go from global memory to LDS without passing through registers.
bool canCopyAsync(const GpuKernel *kernel, MlirValue tile, MlirAttribute layout, MlirValue buffer);
/// For the writes and the prefetches that are the producer's, if there is one.
Builder producerBuilder(const Builder *b, const GpuKernel *kernel);
void storeToLds(Builder *b, MlirValue tile, MlirValue buffer, MlirAttribute layout, bool isAsync);

/// Puts the left operand into LDS, if it belongs there and is not there yet.
void stageLhs(Builder *b, Pipeliner *pipeliner, MlirOperation contract);
MlirValue beginMma(Builder *b, const Pipeliner *pipeliner, MlirOperation contract, int slice,
                   MlirValue rhs, MlirValue accumulator);
MlirValue waitForMma(Builder *b, MlirValue product);

void prefetch(Builder *b, const GpuKernel *kernel, MlirValue tile, Layout layout);
void materialize(Builder *b, const GpuKernel *kernel, MlirValue tile, Layout layout);
/// `flag` is null, or one of the op's unit attributes.
MlirOperation buildBarrier(Builder *b, Waves waves, const char *flag);

/// Whether `op` can use `value`, which is known to come before it.
bool isVisibleAt(MlirValue value, MlirOperation op);

#endif
