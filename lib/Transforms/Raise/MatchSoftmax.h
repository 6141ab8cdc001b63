// Recognising a softmax along one variable, with whatever guards it has against empty rows.
#ifndef ATTN_TRANSFORMS_RAISE_MATCHSOFTMAX_H
#define ATTN_TRANSFORMS_RAISE_MATCHSOFTMAX_H

#include "Transforms/Raise/Read.h"

/// A select between a constant and the real thing.
typedef struct Guard {
  Term *condition;
  bool keepsIfTrue;
} Guard;

enum { MAX_GUARDS = 8 };

/// `exp(factor * (scores - shift)) / sum`. Set `key` and `keyCount`; the functions below fill in
/// the rest.
typedef struct Softmax {
  Term *key, *keyCount;
  Term *scores;
  double factor; ///< Positive. In base 2 it is ln 2.
  Term *shift;   ///< The row's maximum, perhaps guarded. Null if nothing is subtracted.
  Term *exponential, *sum;
  Term *sink;          ///< One more score in the sum, or null.
  Term *besideMaximum; ///< One more score in the maximum, which must turn out to be the sink.
  double floor;        ///< What the maximum is clamped to.
  Guard guards[MAX_GUARDS];
  int guardCount;
  const char *objection; ///< Why a match failed, if it came close.
} Softmax;

/// The most negative finite value of a float type.
double lowestOf(MlirType type);

/// If `*term` is a constant multiple of another term, steps to that and scales `*factor`.
bool peelFactor(Term **term, double *factor);
/// Whether two factors differ only by the rounding of their constants to f32.
bool areNearlyEqual(double x, double y);
/// In any base.
bool isExponential(Term *term);

/// Strips casts, and selects whose other arm is zero. `verifyGuards` then judges those.
Term *withoutZeroGuards(Softmax *softmax, Term *term);
/// Whether every guard lets through each key that has weight.
bool verifyGuards(Graph *g, Softmax *softmax);

typedef struct Quotient {
  Term *numerator, *denominator;
} Quotient;
/// The ways to read a term as a quotient: `which` is 0 or 1. Both are null if there is none.
Quotient asQuotient(Softmax *softmax, Term *term, int which);

bool matchExponential(Graph *g, Softmax *softmax, Term *term);
/// After `matchExponential`.
bool matchSum(Graph *g, Softmax *softmax, Term *term);
bool matchProbability(Graph *g, Softmax *softmax, Term *term);

/// Takes off the scores a maximum that was subtracted before the softmax subtracted its own.
void dropEarlierShift(Graph *g, Softmax *softmax);
/// `factor * scores`, for a score or the sink.
Term *inBaseE(Graph *g, const Softmax *softmax, Term *score);

/// `factor` times the natural log-sum-exp, but for what it gives an empty row.
typedef struct LseForm {
  double factor, ofEmptyRow;
} LseForm;
/// Whether `term` is a log-sum-exp of a matched softmax's scores.
bool matchLse(Graph *g, const Softmax *softmax, Term *term, LseForm *form);

#endif
