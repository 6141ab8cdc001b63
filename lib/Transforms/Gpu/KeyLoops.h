// Canonicalisation inlines a key loop that runs once. Products are lowered only in a loop.
#ifndef ATTN_TRANSFORMS_GPU_KEYLOOPS_H
#define ATTN_TRANSFORMS_GPU_KEYLOOPS_H

#include "Support/Builder.h"

/// Puts each pair of products that lies directly in the kernel into a loop of one iteration.
void restoreKeyLoops(Arena *arena, MlirOperation kernel);

#endif
