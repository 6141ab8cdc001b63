#ifndef ATTN_DRIVER_WIDEN_H
#define ATTN_DRIVER_WIDEN_H

#include "Ir/Ir.h"

/// Has a module's arithmetic on tensors and scalars work in f64, with no rounding in between.
/// Signatures, constants, memrefs and 8-bit floats keep their types. There must be no TOSA left.
void widenFloats(Arena *arena, MlirOperation module);

#endif
