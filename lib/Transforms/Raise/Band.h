// Finding the bounds that a condition puts on a key.
#ifndef ATTN_TRANSFORMS_RAISE_BAND_H
#define ATTN_TRANSFORMS_RAISE_BAND_H

#include "Transforms/Raise/Frame.h"

/// The scores of all batches and heads.
typedef struct Grid {
  Axis batch, head, row, key;
} Grid;

/// `lower <= key - row <= upper`. A null bound is no bound. Bounds may vary with the batch.
typedef struct Band {
  Term *lower, *upper;
} Band;

/// Whether a condition holds in a band and nowhere else. It may compare indices or read constants.
bool findBand(Graph *g, const Grid *grid, Term *condition, Band *band);

/// Likewise for `lower <= key <= upper`, by a comparison.
bool findKeyRange(Graph *g, const Grid *grid, const Term *condition, Band *keys);

#endif
