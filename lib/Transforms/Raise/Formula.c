#include "Transforms/Raise/Formula.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

bool miss(Miss *nearest, Progress progress, const char *format, ...) {
  if (progress <= nearest->progress)
    return false;
  nearest->progress = progress;
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(nearest->reason, sizeof nearest->reason, format, arguments);
  va_end(arguments);
  return false;
}

bool isAttentionFloat(MlirType type) {
  return mlirTypeIsAF16(type) || mlirTypeIsABF16(type) || mlirTypeIsAF32(type);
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

// The second matmul

static bool mentions(Graph *g, Term *term, MlirOperation site) {
  Subterms all = subtermsOf(g, term);
  for (int i = 0; i < all.count; i++)
    if (all.items[i]->kind == TERM_REDUCTION &&
        mlirOperationEqual(definingOp(all.items[i]->value), site))
      return true;
  return false;
}

static const char *whyNotAProbability(Graph *g, Term *weight) {
  Subterms all = subtermsOf(g, weight);
  for (int i = 0; i < all.count; i++)
    if (isOperation(all.items[i], "math.exp2"))
      return "it uses math.exp2, not math.exp";
  weight = withoutCasts(weight);
  const char *obstacle = weight->kind == TERM_OPERATION ? weight->name : "another op";
  if (isFloatCast(weight))
    obstacle = arenaFormat(g->arena, "a cast to %s", typeText(g->arena, weight->operands[0]->type));
  return arenaFormat(g->arena, "%s comes between it and the matmul", obstacle);
}

/// The product that a matmul sums, along a new KEY.
static Term *enterMatmul(Graph *g, Term *matmul, Softmax *softmax) {
  if (!isReduction(matmul, "arith.addf"))
    return NULL;
  softmax->keyCount = extentOfReduction(g, matmul);
  softmax->key = variableIndex(g, KEY, softmax->keyCount);
  Term *product = withoutCasts(foldedAt(g, matmul, softmax->key, softmax->keyCount));
  return isOperation(product, "arith.mulf") ? product : NULL;
}

/// With a `sum`, the weights are bare exponentials, and the division comes after the matmul.
static bool matchWeightedSum(Graph *g, MlirOperation site, Term *matmul, Term *sum, Formula *f,
                             Miss *nearest) {
  Softmax outer = f->softmax;
  Term *product = enterMatmul(g, matmul, &outer);
  for (int side = 0; product && side < 2; side++) {
    f->softmax = outer;
    f->weight = product->operands[side];
    f->v = product->operands[1 - side];
    if (!mentions(g, sum ? sum : f->weight, site))
      continue;
    Softmax *softmax = &f->softmax;
    bool matches = sum ? matchExponential(g, softmax, f->weight) && matchSum(g, softmax, sum) &&
                             verifyGuards(g, softmax)
                       : matchProbability(g, softmax, f->weight);
    if (matches && mlirOperationEqual(definingOp(softmax->sum->value), site))
      return true;
    if (softmax->objection)
      miss(nearest, PROGRESS_WEIGHTS, "%s", softmax->objection);
    else if (!matches)
      miss(nearest, PROGRESS_MATMUL, "%s", whyNotAProbability(g, f->weight));
  }
  return false;
}

static bool matchOutput(Graph *g, MlirOperation site, Formula *f, Miss *nearest) {
  for (int i = 0; i < 2 && isOperation(f->element, "arith.addf"); i++) {
    // A matmul into an accumulator that is not zero: no tensor holds its sum alone.
    f->output = f->element->operands[i];
    f->softmax = (Softmax){0};
    if (!f->output->origins && matchWeightedSum(g, site, f->output, NULL, f, nearest))
      return true;
  }
  f->output = f->element;
  Softmax guarded = {0};
  Term *term = withoutZeroGuards(&guarded, f->element);
  for (int which = 0; which < 2; which++) {
    f->softmax = guarded;
    Quotient quotient = asQuotient(&f->softmax, term, which);
    Term *matmul = withoutCasts(quotient.numerator);
    if (matmul && matchWeightedSum(g, site, matmul, quotient.denominator, f, nearest))
      return true;
  }
  f->softmax = guarded;
  return matchWeightedSum(g, site, term, NULL, f, nearest);
}

// The first matmul

/// A matmul's operand, as `factor` times `term`.
typedef struct Operand {
  Term *term;
  double factor;
} Operand;

/// Goes back through widening casts and constant factors, as far as `type` if that is given.
static Operand peelOperand(Operand operand, MlirType type, bool takesFactors) {
  for (Operand best = operand;;) {
    bool widens = isOperation(operand.term, "arith.extf") &&
                  isAttentionFloat(operand.term->operands[0]->type);
    if (widens)
      operand.term = operand.term->operands[0];
    else if (!takesFactors || !peelFactor(&operand.term, &operand.factor))
      return best;
    if (!type.ptr || mlirTypeEqual(operand.term->type, type))
      best = operand;
  }
}

/// The op wants q, k and v in one type: their own if they agree, else f32.
static void unifyTypes(Graph *g, Formula *f) {
  Term **terms[] = {&f->v, &f->q, &f->k};
  int count = f->dot ? 3 : 1;
  MlirType type = {NULL};
  for (int i = 0; i < count; i++) {
    MlirType own = peelOperand((Operand){*terms[i], 1}, (MlirType){NULL}, i > 0).term->type;
    type = !type.ptr || mlirTypeEqual(type, own) ? own : mlirF32TypeGet(g->context);
  }
  for (int i = 0; i < count; i++) {
    Operand operand = peelOperand((Operand){*terms[i], 1}, type, i > 0);
    *terms[i] = convertFloat(g, operand.term, type);
    f->factor *= operand.factor;
  }
}

static bool matchDot(Graph *g, Term *dot, Formula *f) {
  if (!isReduction(dot, "arith.addf") || (dependsOn(f->softmax.key, KEY) && !dependsOn(dot, KEY)))
    return false;
  f->depthCount = extentOfReduction(g, dot);
  f->depth = variableIndex(g, DEPTH, f->depthCount);
  f->factor = 1;
  Term *product = withoutCasts(foldedAt(g, dot, f->depth, f->depthCount));
  while (peelFactor(&product, &f->factor))
    product = withoutCasts(product);
  if (!isOperation(product, "arith.mulf"))
    return false;
  int keySide = !dependsOn(product->operands[0], KEY);
  f->k = product->operands[keySide];
  f->q = product->operands[1 - keySide];
  return !dependsOn(f->q, KEY);
}

/// Of several products, the others are left to be a bias. The deepest is the costliest to leave.
static void findDot(Graph *g, Formula *f) {
  Subterms all = subtermsOf(g, f->softmax.scores);
  Formula best = *f;
  for (int i = 0; i < all.count; i++) {
    Formula trial = *f;
    trial.dot = all.items[i];
    if (matchDot(g, trial.dot, &trial) &&
        (!best.dot || rangeOf(trial.depthCount).high > rangeOf(best.depthCount).high))
      best = trial;
  }
  *f = best;
}

bool matchFormula(Graph *g, Goal goal, Term *element, Formula *f, Miss *nearest) {
  *f = (Formula){.element = element};
  if (!element || !matchOutput(g, goal.site, f, nearest))
    return false;
  if (goal.wantsDot)
    findDot(g, f);
  const Term *terms[] = {f->output, f->softmax.exponential,           f->v, f->q,
                         f->k,      f->dot ? NULL : f->softmax.scores};
  for (int i = 0; i < COUNT_OF(terms); i++)
    if (terms[i] && !isAttentionFloat(terms[i]->type))
      return miss(nearest, PROGRESS_SOFTMAX, "it computes in %s, not in f16, bf16 or f32",
                  typeText(g->arena, terms[i]->type));
  unifyTypes(g, f);
  return true;
}
