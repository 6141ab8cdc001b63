#ifndef ATTN_DRIVER_HOSTVIEWS_H
#define ATTN_DRIVER_HOSTVIEWS_H

#include "Ir/Ir.h"

/// Writes a `memref.expand_shape` with several dynamic sizes as the strides that it means. LLVM
/// 22's own lowering crashes if they come from one dimension.
void lowerExpansions(Arena *arena, MlirOperation module);

#endif
