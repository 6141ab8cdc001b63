#ifndef ATTN_TRANSFORMS_SCHEDULE_NORMALIZE_H
#define ATTN_TRANSFORMS_SCHEDULE_NORMALIZE_H

#include "Transforms/Schedule/GpuKernel.h"

/// Afterwards a product's operands are the left one as [rows, depth], the right one, and the
/// accumulator. Reductions run along rows. All waves take a branch whose products need them all.
void normalizeKernel(const GpuKernel *kernel);
/// Turns each product of two widened i8 tiles into an integer one, where that gives the same bits.
void narrowProducts(const GpuKernel *kernel);

#endif
