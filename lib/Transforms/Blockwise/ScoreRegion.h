#ifndef ATTN_TRANSFORMS_BLOCKWISE_SCOREREGION_H
#define ATTN_TRANSFORMS_BLOCKWISE_SCOREREGION_H

#include "Ir/Builder.h"
#include "Ir/Map.h"

/// Applies `score` or `visible` to a whole tile. Positions are i32 scalars or tiles. Each op, and
/// so the result, gets the smallest shape that its operands allow. What the region reads from
/// outside must be memrefs, constants or index values. `tiles` gets what stands for each of the
/// region's values.
MlirValue inlineScoreRegion(Builder *b, MlirBlock region, Values arguments, Map *tiles);
/// The same for one op, whose operands are in `tiles` or come from outside.
void inlineScalarOp(Builder *b, Map *tiles, MlirOperation op);

#endif
