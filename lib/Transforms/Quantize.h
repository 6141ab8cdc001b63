// Between f32 and the element types of a cache, on scalars or tiles.
#ifndef ATTN_TRANSFORMS_QUANTIZE_H
#define ATTN_TRANSFORMS_QUANTIZE_H

#include "Ir/Arithmetic.h"

/// `x / scale`, rounded to nearest even. An 8-bit type saturates, and i8 takes NaN as 0. `scale`
/// may be null.
MlirValue quantize(Builder *b, MlirValue x, MlirValue scale, MlirType element);
/// The scale that takes `largest`, a magnitude, to the top of an 8-bit type. It is never 0.
MlirValue scaleToFit(Builder *b, MlirValue largest, MlirType element);
/// `castFloat`, which also takes i8.
MlirValue castElement(Builder *b, MlirValue x, MlirType element);
/// The same for an operand of a product, where a zero's sign does not count.
MlirValue castOperand(Builder *b, MlirValue x, MlirType element);

#endif
