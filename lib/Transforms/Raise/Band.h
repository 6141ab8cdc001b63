// Turning conditions on a row and a key into `causal` and windows.
#ifndef ATTN_TRANSFORMS_RAISE_BAND_H
#define ATTN_TRANSFORMS_RAISE_BAND_H

#include "Transforms/Raise/Frame.h"

/// The scores of all batches and heads.
typedef struct Grid {
  Axis batch, head, row, key;
} Grid;

/// `lower <= key - row <= upper`. A null bound is no bound.
typedef struct Band {
  Term *lower, *upper;
} Band;

/// Whether a condition holds in a band and nowhere else. It may compare indices or read constants.
bool findBand(Graph *g, const Grid *grid, Term *condition, Band *band);

/// Sets the problem's diagonal, `causal` and windows so that they cover all that they can of these
/// conditions for a key to be visible. Returns the rest, joined, or null.
Term *chooseGeometry(Graph *g, const Grid *grid, Terms conditions, Problem *problem);

/// Whether the geometry is known to leave each row a key, if there are keys at all.
bool keepsAKey(Graph *g, const Grid *grid, const Problem *problem);

#endif
