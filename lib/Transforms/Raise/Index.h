// Indices and sizes, as weighted sums of digits. A collapse splits a variable into digits and an
// expansion joins them again, so a round trip through any reshapes gives the index it began with.
#ifndef ATTN_TRANSFORMS_RAISE_INDEX_H
#define ATTN_TRANSFORMS_RAISE_INDEX_H

#include "Transforms/Raise/Term.h"

Term *constantIndex(Graph *g, int64_t value);
/// Runs over `[0, extent)`. It is the constant 0 if the extent is 1.
Term *variableIndex(Graph *g, int variable, Term *extent);
/// A digit, a size or data, as an index.
Term *atomIndex(Graph *g, Term *atom);
/// Whether an atom is an integer of which nothing more is known, such as a length or a page number.
static inline bool isData(const Term *atom) {
  return atom->kind != TERM_DIGIT && atom->kind != TERM_SIZE;
}
bool holdsData(const Term *index);

/// `x + weight * y`.
Term *addScaled(Graph *g, Term *x, int64_t weight, Term *y);
Term *scaleIndex(Graph *g, Term *x, int64_t weight);
/// One of the two must be constant.
Term *multiplyIndices(Graph *g, Term *x, Term *y);

/// Rounds down. Both are null unless the divisor falls between digits.
typedef struct Division {
  Term *quotient, *remainder;
} Division;
Division divideIndex(Graph *g, Term *x, int64_t divisor);

typedef struct Range {
  double low, high;
} Range;
Range rangeOf(const Term *index);

Term *extentOfDigit(Graph *g, const Term *digit);

/// The index that an integer of any type equals, if it is one.
Term *asIndex(Graph *g, Term *integer);
/// The same for any integer, with data where it is no sum. Lengths and positions are taken to fit
/// 32 bits, so that none of its ops overflows.
Term *linearIndex(Graph *g, Term *integer);
/// A formula of type index, as an i32.
Term *narrowIndex(Graph *g, Term *index);
Term *indexAs(Graph *g, Term *index, MlirType type);
/// What an operation that is not yet interned comes to, if it is arithmetic on indices.
Term *foldIndexArithmetic(Graph *g, const Term *operation);

/// Records that two sizes are equal in any valid run.
void equateSizes(Term *a, Term *b);
/// Whether `x - y` is a constant, given the sizes that are known to be equal.
bool findDifference(Graph *g, Term *x, Term *y, int64_t *difference);
bool areEqualSizes(Graph *g, Term *a, Term *b);
/// Whether `0 <= index < size` for all values of the variables.
bool isInRange(Graph *g, Term *index, Term *size);

#endif
