// A tile at the end of a sequence, or of a short one, has rows that no store keeps. Tiles whose
// rows lead only to those stores are computed as far as the last row that is kept.
#ifndef ATTN_TRANSFORMS_CPU_LIVEROWS_H
#define ATTN_TRANSFORMS_CPU_LIVEROWS_H

#include "Transforms/Cpu/Chunks.h"

/// Live rows are counted in groups of so many, which a product's blocks divide.
enum { ROW_GROUP = 8 };

/// Whether, in the kernel around `b`, that count may also be FEW_ROWS.
bool mayHaveFewRows(const Builder *b);

/// One past the last of `rows` in which all of `masks` hold, as an index.
MlirValue countRows(Builder *b, const Tiles *tiles, Values masks, int64_t rows);

/// Whether `tile` is a column that masks a kernel's stores.
bool masksStoredRows(Arena *arena, MlirValue tile);

/// Counts the rows of such a mask, and gives that count to the later tiles that it holds for.
void findLiveRows(Builder *b, Tiles *tiles, MlirValue mask, Ops later);

#endif
