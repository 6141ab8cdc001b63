#ifndef ATTN_TRANSFORMS_DISTRIBUTE_FLOATCASTS_H
#define ATTN_TRANSFORMS_DISTRIBUTE_FLOATCASTS_H

#include "Transforms/Distribute/Scope.h"

/// Applies an `arith.extf` or `arith.truncf` to a vector, in the cheapest way that the chip has.
MlirValue convertFloats(Scope *scope, MlirOperation cast, MlirValue vector);
/// Whole words of i8, to f16 or bf16.
MlirValue widenI8(Scope *scope, MlirValue bytes, MlirType to);

#endif
