#ifndef ATTN_TRANSFORMS_GPU_STATEMENTS_H
#define ATTN_TRANSFORMS_GPU_STATEMENTS_H

#include "Transforms/Gpu/Pipeline.h"

/// Lowers, in order, the ops of the frame's block that cannot wait until they are asked for: loops,
/// branches, products, reductions and stores. `pipeline` is that of the block's loop, if any.
void lowerStatements(Frame *frame, Pipeline *pipeline);

#endif
