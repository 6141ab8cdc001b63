// What a block of keys needs beyond plain rows of k and v: vectorized values, and token factors.
#ifndef ATTN_TRANSFORMS_BLOCKWISE_CACHEBLOCKS_H
#define ATTN_TRANSFORMS_BLOCKWISE_CACHEBLOCKS_H

#include "Transforms/Blockwise/WorkItem.h"

/// Whether the first visible key may lie inside one of v's vectors.
bool startsWithinVectors(const Problem *problem);
/// Sets the item's blocks for such a problem. They start at or before `firstVisible`.
void cutAtVectors(Builder *b, WorkItem *item, Visible keys);
/// A block of a vectorized v as it lies in memory, with a row for each feature.
MlirValue loadTransposedValues(Builder *b, const WorkItem *item, Block block);

/// The factors of a block of k or v as a 1xN tile, which is 0 for padding; or null if they are not
/// for each token.
MlirValue loadKeyFactors(Builder *b, const WorkItem *item, ClauseId tensor, MlirValue firstKey);
/// Likewise for the item's queries, as an Mx1 tile.
MlirValue loadQueryFactors(Builder *b, const WorkItem *item);

#endif
