#include "Transforms/Raise/MatchSoftmax.h"

#include "Transforms/Raise/Evaluate.h"

#include <float.h>
#include <math.h>

/// Floats beyond this lie so far apart that a score below it has no weight beside it.
#define HIGHEST_FLOOR (-0x1p31)
/// Added to a sum of at least 1, this is no more than rounding.
#define LARGEST_EPSILON 1e-6

double lowestOf(MlirType type) {
  if (mlirTypeIsAF16(type))
    return -65504;
  if (mlirTypeIsABF16(type))
    return -0x1.fep127;
  return mlirTypeIsAF32(type) ? -FLT_MAX : -DBL_MAX;
}

bool peelFactor(Term **term, double *factor) {
  double number = -1;
  bool divides = isOperation(*term, "arith.divf");
  bool isMultiple = (divides || isOperation(*term, "arith.mulf")) &&
                    matchReal((*term)->operands[1], &number) && isfinite(number);
  if (isMultiple ? divides && number == 0 : !isOperation(*term, "arith.negf"))
    return false;
  *factor = divides ? *factor / number : *factor * number;
  *term = (*term)->operands[0];
  return true;
}

/// Strips casts and positive factors.
static Term *withoutFactors(Term *term, double *factor) {
  for (;;) {
    Term *inner = term = withoutCasts(term);
    double product = *factor;
    if (!peelFactor(&inner, &product) || !(product > 0))
      return term;
    term = inner;
    *factor = product;
  }
}

bool areNearlyEqual(double x, double y) { return fabs(x - y) <= 0x1p-22 * fabs(y); }

static bool object(Softmax *softmax, const char *objection) {
  softmax->objection = objection;
  return false;
}

// Guards

static Term *withoutGuard(Softmax *softmax, Term *term, bool onlyZero) {
  for (int arm = 1; arm <= 2 && isOperation(term, "arith.select"); arm++) {
    Term *other = term->operands[3 - arm];
    if (softmax->guardCount < MAX_GUARDS && (onlyZero ? isReal(other, 0) : isConstant(other))) {
      softmax->guards[softmax->guardCount++] = (Guard){term->operands[0], arm == 1};
      return term->operands[arm];
    }
  }
  return term;
}

static Term *withoutGuards(Softmax *softmax, Term *term, bool onlyZero) {
  for (Term *previous = NULL; term != previous;) {
    previous = term;
    term = withoutGuard(softmax, withoutCasts(term), onlyZero);
  }
  return term;
}

Term *withoutZeroGuards(Softmax *softmax, Term *term) { return withoutGuards(softmax, term, true); }

static Term *foldedAlongKeys(Graph *g, const Softmax *softmax, const Term *reduction) {
  if (reduction->kind != TERM_REDUCTION || (reduction->variables & softmax->key->variables))
    return NULL;
  return withoutCasts(foldedAt(g, reduction, softmax->key, softmax->keyCount));
}

/// What a reduction folds, if it has one column more than there are keys.
typedef struct Columns {
  Term *ofKey, *extra;
} Columns;

static Columns foldedWithExtra(Graph *g, const Softmax *softmax, const Term *reduction,
                               bool isExtraFirst) {
  if (reduction->kind != TERM_REDUCTION || (reduction->variables & softmax->key->variables))
    return (Columns){0};
  Term *one = constantIndex(g, 1), *count = addScaled(g, softmax->keyCount, 1, one);
  Term *ofKey = foldedAt(g, reduction, addScaled(g, softmax->key, isExtraFirst, one), count);
  Term *extra = foldedAt(g, reduction, scaleIndex(g, softmax->keyCount, !isExtraFirst), count);
  return ofKey && extra ? (Columns){withoutCasts(ofKey), withoutCasts(extra)} : (Columns){0};
}

static bool foldsMaximum(const Term *term) {
  return isReduction(term, "arith.maximumf") || isReduction(term, "arith.maxnumf");
}

static bool isRowMaximum(Graph *g, const Softmax *softmax, const Term *term) {
  return foldsMaximum(term) && foldedAlongKeys(g, softmax, term) == softmax->scores;
}

/// If `term` is the maximum of the scores and of one more, that one. Else null.
static Term *findBesideMaximum(Graph *g, const Softmax *softmax, const Term *term) {
  for (int i = 0; i < 2; i++) {
    if (isFloatMaximum(term) && isRowMaximum(g, softmax, withoutCasts(term->operands[i])))
      return withoutCasts(term->operands[1 - i]);
    Columns columns = foldsMaximum(term) ? foldedWithExtra(g, softmax, term, i) : (Columns){0};
    if (columns.ofKey == softmax->scores)
      return columns.extra;
  }
  return NULL;
}

typedef enum Truth { UNKNOWN, ALWAYS, NEVER } Truth;

static Truth truthFrom(bool truth) { return truth ? ALWAYS : NEVER; }
static Truth opposite(Truth truth) {
  return truth == UNKNOWN ? UNKNOWN : truthFrom(truth == NEVER);
}

/// Compares a finite score or maximum with an infinity, or a sum of at least 1 with less.
static Truth truthOfComparison(Graph *g, const Softmax *softmax, Term *test) {
  bool hasBound = isOperation(test, "arith.cmpf");
  if (!hasBound && !isOperation(test, "math.isinf") && !isOperation(test, "math.isfinite"))
    return UNKNOWN;
  int side = hasBound && isConstant(test->operands[0]);
  double bound = INFINITY;
  if (hasBound && !matchReal(test->operands[1 - side], &bound))
    return UNKNOWN;
  Term *subject = withoutCasts(test->operands[side]);
  if (subject != softmax->scores && isOperation(subject, "math.absf"))
    subject = withoutCasts(subject->operands[0]);
  bool isFinite = subject == softmax->scores || isRowMaximum(g, softmax, subject);
  bool isAtLeastOne = subject == softmax->sum && softmax->shift && !softmax->sink;
  if (isAtLeastOne ? !(bound < 1) : !isFinite || !isinf(bound))
    return UNKNOWN;
  Register outcome;
  beginEvaluation(g);
  assume(g, test->operands[side], (Register){.real = 1});
  return evaluateTerm(g, test, NULL, &outcome) ? truthFrom(outcome.integer) : UNKNOWN;
}

/// Whether `test` is the condition under which the scores become minus infinity, or are kept.
static Truth truthOfMask(Term *scores, const Term *test) {
  scores = withoutCasts(scores);
  if (isOperation(scores, "arith.addf")) {
    for (int i = 0; i < 2; i++)
      if (isOperation(withoutCasts(scores->operands[i]), "arith.select") &&
          truthOfMask(scores->operands[i], test) != UNKNOWN)
        return truthOfMask(scores->operands[i], test);
  }
  if (!isOperation(scores, "arith.select"))
    return UNKNOWN;
  Truth truth = isReal(scores->operands[2], -INFINITY)   ? ALWAYS
                : isReal(scores->operands[1], -INFINITY) ? NEVER
                                                         : UNKNOWN;
  if (negated(scores->operands[0]) == test)
    return opposite(truth);
  return scores->operands[0] == test ? truth : UNKNOWN;
}

/// What a condition is at a key that has weight, in a row that therefore is not empty.
static Truth truthAtVisibleKey(Graph *g, const Softmax *softmax, Term *test) {
  if (!test)
    return UNKNOWN;
  if (negated(test))
    return opposite(truthAtVisibleKey(g, softmax, negated(test)));
  if (test->kind == TERM_REDUCTION) {
    // One key settles "any" if it passes, and "all" if it does not.
    Truth settling = truthFrom(isReduction(test, "arith.ori"));
    Term *each = foldedAlongKeys(g, softmax, test);
    return each && each->kind != TERM_REDUCTION && truthAtVisibleKey(g, softmax, each) == settling
               ? settling
               : UNKNOWN;
  }
  Truth truth = truthOfMask(softmax->scores, test);
  return truth == UNKNOWN ? truthOfComparison(g, softmax, test) : truth;
}

bool verifyGuards(Graph *g, Softmax *softmax) {
  for (const Guard *guard = softmax->guards; guard < softmax->guards + softmax->guardCount; guard++)
    if (truthAtVisibleKey(g, softmax, guard->condition) != truthFrom(guard->keepsIfTrue))
      return object(softmax, "a select in or after it does more than guard empty rows");
  return true;
}

// The parts of a softmax

static bool matchShift(Graph *g, Softmax *softmax, Term *shift) {
  Softmax trial = *softmax;
  Term *maximum = withoutGuards(&trial, shift, false);
  for (double floor; isFloatMaximum(maximum) && matchReal(maximum->operands[1], &floor);) {
    if (!(floor <= fmax(HIGHEST_FLOOR / fmin(softmax->factor, 1), lowestOf(maximum->type))))
      return false;
    trial.floor = fmax(trial.floor, floor);
    maximum = withoutGuards(&trial, maximum->operands[0], false);
  }
  trial.besideMaximum = findBesideMaximum(g, softmax, maximum);
  if ((shift->variables & softmax->key->variables) ||
      (!trial.besideMaximum && !isRowMaximum(g, softmax, maximum)))
    return false;
  *softmax = trial;
  softmax->shift = withoutCasts(shift);
  return true;
}

typedef struct Difference {
  Term *minuend, *subtrahend;
} Difference;

static Difference asDifference(Term *term) {
  term = withoutCasts(term);
  if (isOperation(term, "arith.subf"))
    return (Difference){withoutCasts(term->operands[0]), withoutCasts(term->operands[1])};
  for (int i = 0; i < 2 && isOperation(term, "arith.addf"); i++)
    if (isOperation(term->operands[i], "arith.negf"))
      return (Difference){withoutCasts(term->operands[1 - i]),
                          withoutCasts(term->operands[i]->operands[0])};
  return (Difference){0};
}

/// `factor * term`.
typedef struct Exponent {
  Term *term;
  double factor;
} Exponent;

/// Its term is null if `power` is no exponential.
static Exponent exponentOf(Term *power) {
  double base;
  if (isOperation(power, "math.exp") || isOperation(power, "math.exp2"))
    return (Exponent){power->operands[0], isOperation(power, "math.exp") ? 1 : M_LN2};
  if (isOperation(power, "math.powf") && matchReal(power->operands[0], &base) && base > 1 &&
      isfinite(base))
    return (Exponent){power->operands[1], log(base)};
  return (Exponent){0};
}

bool isExponential(Term *term) { return exponentOf(term).term != NULL; }

/// Reads `c * (x - y)` and `c * x - c * y` alike, and multiplies `*factor` by c.
static Difference asScaledDifference(Term *term, double *factor) {
  Difference difference = asDifference(withoutFactors(term, factor));
  Term *x = difference.minuend, *y = difference.subtrahend;
  double common;
  if (!x || !y || !isOperation(x, "arith.mulf") || !isOperation(y, "arith.mulf") ||
      x->operands[1] != y->operands[1] || !matchReal(x->operands[1], &common) || !(common > 0) ||
      isinf(common))
    return difference;
  *factor *= common;
  return (Difference){withoutCasts(x->operands[0]), withoutCasts(y->operands[0])};
}

static void readExponent(Graph *g, Softmax *softmax, Exponent exponent) {
  softmax->factor = exponent.factor;
  Difference difference = asScaledDifference(exponent.term, &softmax->factor);
  softmax->floor = -INFINITY;
  softmax->shift = softmax->besideMaximum = NULL;
  softmax->scores = difference.minuend;
  if (difference.minuend && matchShift(g, softmax, difference.subtrahend))
    return;
  softmax->scores = withoutCasts(exponent.term);
  softmax->factor = exponent.factor;
}

bool matchExponential(Graph *g, Softmax *softmax, Term *term) {
  term = withoutZeroGuards(softmax, term);
  if (!isExponential(term))
    return false;
  softmax->exponential = term;
  readExponent(g, softmax, exponentOf(term));
  return true;
}

/// The score of which `term` is the exponential, with the softmax's own shift and factor; or null.
static Term *scoreOf(const Softmax *softmax, Term *term) {
  Exponent exponent = exponentOf(withoutCasts(term));
  if (!exponent.term)
    return NULL;
  Difference difference = {withoutCasts(exponent.term), NULL};
  if (softmax->shift)
    difference = asScaledDifference(exponent.term, &exponent.factor);
  return difference.subtrahend == softmax->shift && areNearlyEqual(exponent.factor, softmax->factor)
             ? difference.minuend
             : NULL;
}

static bool isExponentialOfScores(Softmax *softmax, Term *term) {
  term = withoutZeroGuards(softmax, term);
  if (scoreOf(softmax, term) != softmax->scores)
    return false;
  softmax->exponential = softmax->exponential ? softmax->exponential : term;
  return true;
}

/// Strips what makes no difference to a row that is not empty. Null if more than that is done.
static Term *withoutSumGuards(Softmax *softmax, Term *term, bool *isClamped) {
  for (double bound;; term = term->operands[0]) {
    term = withoutGuards(softmax, term, false);
    if (isOperation(term, "math.absf"))
      continue;
    if (term->kind != TERM_OPERATION || !matchReal(term->operands[1], &bound))
      return term;
    bool isClamp = isFloatMaximum(term) && bound <= 1;
    bool isEpsilon = isOperation(term, "arith.addf") && bound > 0 && bound <= LARGEST_EPSILON;
    if (!softmax->shift || (!isClamp && !isEpsilon))
      return NULL;
    *isClamped = true;
  }
}

/// Sets the sink if it is a column of the sum.
static bool sumsTheRow(Graph *g, Softmax *softmax) {
  for (int isExtraFirst = 0; !softmax->sink && isExtraFirst < 2; isExtraFirst++) {
    Columns columns = foldedWithExtra(g, softmax, softmax->sum, isExtraFirst);
    if (scoreOf(softmax, columns.ofKey) == softmax->scores) {
      softmax->sink = scoreOf(softmax, columns.extra);
      return softmax->sink && isExponentialOfScores(softmax, columns.ofKey);
    }
  }
  return isExponentialOfScores(softmax, foldedAlongKeys(g, softmax, softmax->sum));
}

bool matchSum(Graph *g, Softmax *softmax, Term *term) {
  static const char changed[] = "its sum is changed in rows that are not empty";
  bool isClamped = false;
  Term *sum = withoutSumGuards(softmax, term, &isClamped);
  if (!sum)
    return object(softmax, changed);
  softmax->sink = NULL;
  for (int i = 0; !softmax->sink && i < 2 && isOperation(sum, "arith.addf"); i++) {
    softmax->sink = scoreOf(softmax, sum->operands[i]);
    sum = softmax->sink ? withoutCasts(sum->operands[1 - i]) : sum;
  }
  if (!isReduction(sum, "arith.addf"))
    return isOperation(sum, "arith.addf") ? object(softmax, changed) : false;
  if (term->variables & softmax->key->variables)
    return object(softmax, "it runs along another axis than the one that the matmul contracts");
  softmax->sum = sum;
  if (!sumsTheRow(g, softmax))
    return object(softmax, "its sum is not that of the row which it divides");
  if (softmax->besideMaximum && softmax->besideMaximum != softmax->sink)
    return object(softmax, "its maximum is taken over more than its sum");
  return !(softmax->sink && isClamped) || object(softmax, changed);
}

Quotient asQuotient(Softmax *softmax, Term *term, int which) {
  if (isOperation(term, "arith.divf") && which == 0)
    return (Quotient){term->operands[0], term->operands[1]};
  if (!isOperation(term, "arith.mulf"))
    return (Quotient){0};
  Term *reciprocal = withoutZeroGuards(softmax, term->operands[1 - which]);
  if (!isOperation(reciprocal, "arith.divf") || !isReal(reciprocal->operands[0], 1))
    return (Quotient){0};
  return (Quotient){term->operands[which], reciprocal->operands[1]};
}

/// Multiplies `*multiple` by what the term is of the natural logarithm of the sum.
static bool matchLogOfSum(Graph *g, Softmax *softmax, Term *term, double *multiple) {
  term = withoutFactors(term, multiple);
  *multiple /= isOperation(term, "math.log2") ? M_LN2 : 1;
  return (isOperation(term, "math.log") || isOperation(term, "math.log2")) &&
         matchSum(g, softmax, term->operands[0]);
}

/// Knows the scores and their factor, and finds the rest. `*multiple` is as above.
static bool matchLogSumExp(Graph *g, Softmax *softmax, Term *term, double *multiple) {
  term = withoutFactors(withoutGuards(softmax, term, false), multiple);
  softmax->floor = -INFINITY;
  softmax->shift = softmax->besideMaximum = NULL;
  for (int i = 0; i < 2 && isOperation(term, "arith.addf"); i++) {
    double ofShift = 1, ofLog = 1;
    if (!matchShift(g, softmax, withoutFactors(term->operands[i], &ofShift)))
      continue;
    bool matches = matchLogOfSum(g, softmax, term->operands[1 - i], &ofLog);
    *multiple *= ofLog;
    return matches && areNearlyEqual(ofShift, ofLog * softmax->factor);
  }
  return matchLogOfSum(g, softmax, term, multiple);
}

/// `exp(scores - lse)`, or `exp((scores - maximum) - log(sum))`.
static bool matchInLogarithms(Graph *g, Softmax *softmax, Exponent exponent) {
  Difference difference = asDifference(exponent.term);
  if (!difference.minuend || (difference.subtrahend->variables & softmax->key->variables))
    return false;
  readExponent(g, softmax, (Exponent){difference.minuend, exponent.factor});
  double multiple = exponent.factor;
  return (softmax->shift ? matchLogOfSum : matchLogSumExp)(g, softmax, difference.subtrahend,
                                                           &multiple) &&
         areNearlyEqual(multiple, 1);
}

bool matchProbability(Graph *g, Softmax *softmax, Term *term) {
  term = withoutZeroGuards(softmax, term);
  if (isExponential(term))
    return matchInLogarithms(g, softmax, exponentOf(term)) && verifyGuards(g, softmax);
  for (int which = 0; which < 2; which++) {
    Softmax trial = *softmax;
    Quotient quotient = asQuotient(&trial, term, which);
    if (quotient.numerator && matchExponential(g, &trial, quotient.numerator)) {
      *softmax = trial;
      return matchSum(g, softmax, quotient.denominator) && verifyGuards(g, softmax);
    }
  }
  return false;
}

void dropEarlierShift(Graph *g, Softmax *softmax) {
  Difference scores = asDifference(softmax->scores), sink = asDifference(softmax->sink);
  Softmax earlier = {.key = softmax->key, .keyCount = softmax->keyCount, .scores = scores.minuend};
  earlier.factor = softmax->factor;
  earlier.floor = -INFINITY;
  if (!scores.minuend || (softmax->sink && sink.subtrahend != scores.subtrahend) ||
      !matchShift(g, &earlier, scores.subtrahend) || !verifyGuards(g, &earlier) ||
      (earlier.besideMaximum && earlier.besideMaximum != sink.minuend))
    return;
  softmax->scores = scores.minuend;
  softmax->sink = sink.minuend;
  softmax->floor = fmax(softmax->floor, earlier.floor);
}

Term *inBaseE(Graph *g, const Softmax *softmax, Term *score) {
  if (!score || softmax->factor == 1)
    return score;
  Term *wide = convertFloat(g, score, mlirF32TypeGet(g->context));
  return binaryTerm(g, "arith.mulf", wide, realTerm(g, wide->type, softmax->factor));
}

// The log-sum-exp

static bool evaluateOnEmptyRow(Graph *g, const Softmax *softmax, Term *term, double *number) {
  beginEvaluation(g);
  Subterms all = subtermsOf(g, term);
  for (int i = 0; i < all.count; i++)
    if (isRowMaximum(g, softmax, all.items[i]))
      assume(g, all.items[i], (Register){.real = -INFINITY});
  assume(g, softmax->scores, (Register){.real = -INFINITY});
  for (const Guard *guard = softmax->guards; guard < softmax->guards + softmax->guardCount; guard++)
    if (guard->condition->kind == TERM_REDUCTION)
      assume(g, guard->condition, (Register){.integer = guard->keepsIfTrue ? 0 : -1});
  Register result;
  if (!evaluateTerm(g, softmax->exponential, NULL, &result))
    return false;
  assume(g, softmax->sum, result);
  bool isKnown = evaluateTerm(g, term, NULL, &result);
  *number = result.real;
  return isKnown;
}

bool matchLse(Graph *g, const Softmax *softmax, Term *term, LseForm *form) {
  Softmax own = {.key = softmax->key, .keyCount = softmax->keyCount, .scores = softmax->scores};
  own.factor = softmax->factor;
  *form = (LseForm){1, -INFINITY};
  if (!matchLogSumExp(g, &own, term, &form->factor) || own.sink != softmax->sink ||
      !verifyGuards(g, &own) || own.floor > fmax(softmax->floor, lowestOf(own.scores->type)))
    return false;
  form->factor = areNearlyEqual(form->factor, 1) ? 1 : form->factor;
  // Beside a sink, an empty row's is the sink, unless a guard has changed it.
  return own.sink ? own.guardCount == 0 : evaluateOnEmptyRow(g, &own, term, &form->ofEmptyRow);
}
