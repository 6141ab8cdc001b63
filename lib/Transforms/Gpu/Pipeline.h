// The software pipeline of the key loops.
//
// The blocks of K and V form one stream of slices, which pass through two LDS buffers in turn. In
// each step the workgroup multiplies one slice, writes the next to the other buffer, and starts
// loading a later one into registers. The stream runs on from one key loop into the next.
//
// With `OVERLAP_BOTH`, K is a block ahead: an iteration gets its scores from the one before, and
// computes the next one's just before its product with V. A run-in computes the first scores.
#ifndef ATTN_TRANSFORMS_GPU_PIPELINE_H
#define ATTN_TRANSFORMS_GPU_PIPELINE_H

#include "Transforms/Gpu/Lowering.h"

typedef struct Pipeline Pipeline;

/// The pipeline for `loop`, or null if it has no products. That is `previous`, the pipeline of the
/// loop before, if the stream can run on; otherwise a new one, whose start is emitted here.
Pipeline *pipelineFor(Frame *outer, MlirOperation loop, Pipeline *previous);

/// The registers that are in flight from one iteration to the next.
Values pipelineState(const Pipeline *pipeline);
void setPipelineState(Pipeline *pipeline, Values state);

/// `postponed` is a reduction before `contract` that has not been lowered yet, or null.
void lowerProduct(Frame *body, Pipeline *pipeline, MlirOperation contract, MlirOperation postponed);

#endif
