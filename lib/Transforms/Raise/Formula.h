// Recognising `sum over keys of softmax(scores) * value`, and the product inside the scores.
#ifndef ATTN_TRANSFORMS_RAISE_FORMULA_H
#define ATTN_TRANSFORMS_RAISE_FORMULA_H

#include "Transforms/Raise/MatchSoftmax.h"

/// How far an attempt got. Of all that fail, the user hears of the one that got furthest.
typedef enum Progress {
  PROGRESS_NONE,
  PROGRESS_MATMUL,
  PROGRESS_WEIGHTS,
  PROGRESS_SOFTMAX,
  PROGRESS_FORMULA,
  PROGRESS_OPERANDS,
} Progress;

typedef struct Miss {
  Progress progress;
  char reason[200];
  bool isLoneSoftmax; ///< The option `softmax` would take it.
} Miss;

/// Returns false.
bool miss(Miss *nearest, Progress progress, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/// An index with its extent.
typedef struct Axis {
  Term *index, *extent;
} Axis;

/// One element of an attention's output. Its keys are numbered by KEY, and q and k by DEPTH.
typedef struct Formula {
  Term *element;
  Term *output; ///< The element, less what a matmul's accumulator began with.
  Term *weight; ///< What multiplies the value.
  Softmax softmax;
  Term *q, *k, *v; ///< Of one type.
  Term *dot;       ///< `factor` times the sum of `q * k`. Null, as are q and k, if there is none.
  double factor;
  MlirOperation firstMatmul;
  Axis depth;

  /// Where the dot is two products and no one tensor has both parts of q, or of k, these follow it.
  /// The two parts are then numbered by `partDepths`.
  Term *restOfQ, *restOfK;
  Axis partDepths[2];
} Formula;

/// The depth of q or of k, given its rest.
static inline Axis depthOfPart(const Formula *formula, const Term *rest) {
  return rest ? formula->partDepths[0] : formula->depth;
}

/// What to look for.
typedef struct Goal {
  MlirOperation site; ///< The op that takes the softmax's sum.
  bool wantsDot;      ///< Otherwise the scores are taken as they come.
  EarlierLayers *earlier;
  bool hidesFinitely; ///< The option `hide-finite`.
} Goal;

bool matchFormula(Graph *g, Goal goal, Term *element, Formula *formula, Miss *nearest);

/// f16, bf16 or f32.
bool isAttentionFloat(MlirType type);

#endif
