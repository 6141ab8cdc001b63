// Turning the conditions for a key to be visible into `causal`, windows, `kv_lens` and `kv_starts`.
#ifndef ATTN_TRANSFORMS_RAISE_SPAN_H
#define ATTN_TRANSFORMS_RAISE_SPAN_H

#include "Transforms/Raise/Band.h"

/// A sequence's first key and one past its last, as i32 formulas of the batch. Either may be null.
typedef struct Span {
  Term *start, *end;
} Span;

/// Sets the problem's diagonal, `causal` and windows, and the span, so that they cover all that
/// they can of these conditions. Returns the others.
Terms chooseGeometry(Graph *g, const Grid *grid, Terms conditions, Problem *problem, Span *span);

static inline bool hasBand(const Problem *problem) {
  return problem->causal || problem->windowLeft >= 0 || problem->windowRight >= 0;
}

/// Whether the band is known to leave each row a key, if there are keys at all.
bool keepsAKey(Graph *g, const Grid *grid, const Problem *problem);

#endif
