// A kernel with narrow sums gets its scores wrong in proportion to their size. So it notes the rows
// whose scores are large, and the exact kernel, which runs next, computes just their tiles again.
#ifndef ATTN_TRANSFORMS_BLOCKWISE_DOUBTS_H
#define ATTN_TRANSFORMS_BLOCKWISE_DOUBTS_H

#include "Transforms/Blockwise/OnlineSoftmax.h"
#include "Transforms/Blockwise/WorkItem.h"

/// A number for each row. It is empty unless `runs`, an index of 0 or 1, says that the narrow
/// kernel does.
MlirValue allocateDoubts(Builder *host, const Problem *problem, MlirValue runs);
void storeDoubts(Builder *b, const WorkItem *item, Totals totals);
/// Moves `b` into a branch that only the work items which are still to be done take.
void enterIfInDoubt(Builder *b, const WorkItem *item);

#endif
