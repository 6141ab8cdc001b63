// Sorting what lies between the first matmul and the softmax into the op's clauses.
#ifndef ATTN_TRANSFORMS_RAISE_MATCHCLAUSES_H
#define ATTN_TRANSFORMS_RAISE_MATCHCLAUSES_H

#include "Transforms/Raise/Span.h"

typedef struct Clauses {
  Problem problem; ///< Its scale, softcap and geometry.
  Span span;
  Term *mask, *visible, *bias, *sink;
  Term *score; ///< The score region, as a formula of `incomingScore`.
  /// Keys were hidden by a finite value, so a row with none left must give the mean of v.
  bool averagesEmptyRows;
  bool keepsFiniteMask; ///< Such a value is still arithmetic.
} Clauses;

/// Stands for the first argument of the score region.
Term *incomingScore(Graph *g);

/// What may become of keys that a finite value hides, where that may leave a row with none.
typedef enum FiniteMasks { FINITE_KEEP, FINITE_AVERAGE, FINITE_HIDE } FiniteMasks;

Clauses findClauses(Graph *g, const Formula *formula, const Grid *grid, FiniteMasks finite);

#endif
