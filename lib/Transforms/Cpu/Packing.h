// A product's operands, as buffers of *words*. A word is an f32, or, in a *paired* product, the
// bits of two bf16 that are neighbours in depth.
#ifndef ATTN_TRANSFORMS_CPU_PACKING_H
#define ATTN_TRANSFORMS_CPU_PACKING_H

#include "Dialect/Product.h"
#include "Transforms/Cpu/Chunks.h"

MlirValue evaluateAsF32(Builder *b, const Tiles *tiles, MlirValue tile, Chunk at);

/// Rows by depth, for `readLeftWord`. It is the operand's own buffer where that serves.
MlirValue packLeft(Builder *b, const Tiles *tiles, Product product, bool isPaired);
MlirValue readLeftWord(Builder *b, MlirValue left, MlirValue row, MlirValue word);

/// Words by columns. `used`, if present, is how many of the buffer's rows to fill; or of its
/// columns, if the operand is transposed.
MlirValue packRight(Builder *b, const Tiles *tiles, Product product, bool isPaired, MlirValue used);

/// `total` plus the products of a word with each of `words`.
MlirValue addPairProducts(Builder *b, MlirValue word, MlirValue words, MlirValue total);

#endif
