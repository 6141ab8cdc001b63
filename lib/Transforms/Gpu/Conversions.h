#ifndef ATTN_TRANSFORMS_GPU_CONVERSIONS_H
#define ATTN_TRANSFORMS_GPU_CONVERSIONS_H

#include "Transforms/Gpu/Lowering.h"

/// Applies an `arith.extf` or `arith.truncf` to a pack, in the cheapest way that the chip has.
MlirValue convertFloats(Frame *frame, MlirOperation cast, MlirValue pack);

#endif
