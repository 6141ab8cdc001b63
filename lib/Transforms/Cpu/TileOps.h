// The tile ops that need loops of their own. Each function emits them at `b`, and returns the
// buffer that holds the op's result, or the result itself if it is a scalar. A load that
// leaves its tile in memory gives null.
#ifndef ATTN_TRANSFORMS_CPU_TILEOPS_H
#define ATTN_TRANSFORMS_CPU_TILEOPS_H

#include "Dialect/Product.h"
#include "Transforms/Cpu/Chunks.h"

MlirValue emitLoadTile(Builder *b, Tiles *tiles, MlirOperation op);
MlirValue emitStoreTile(Builder *b, Tiles *tiles, MlirOperation op); ///< Gives null.

/// `vector.multi_reduction`, `vector.reduction` and `attn.any`.
MlirValue emitReduction(Builder *b, Tiles *tiles, MlirOperation op);

MlirValue emitMatrixProduct(Builder *b, Tiles *tiles, MlirOperation op);

#endif
