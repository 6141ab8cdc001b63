// Why a softmax was not raised, where matching found no product with it to object to.
#ifndef ATTN_TRANSFORMS_RAISE_EXPLAIN_H
#define ATTN_TRANSFORMS_RAISE_EXPLAIN_H

#include "Transforms/Raise/Plan.h"

const char *explainNoProgress(Arena *arena, Goal goal);

/// The clauses of a raised attention, and what it leaves to the host.
const char *describeRaised(const Plan *plan);

#endif
