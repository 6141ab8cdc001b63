// Reads a kernel's tile from its IR, and chooses its schedule and its layouts.
#ifndef ATTN_TRANSFORMS_GPU_PLAN_H
#define ATTN_TRANSFORMS_GPU_PLAN_H

#include "Transforms/Gpu/Lowering.h"

/// Sets the lowering's tile, schedule, layout and threads, or refuses the kernel.
void planKernel(Lowering *lowering);
/// "attention", "softmax" or "combine", once the kernel is planned.
const char *jobOf(const Lowering *lowering);

#endif
