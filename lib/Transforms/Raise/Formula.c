#include "Transforms/Raise/Formula.h"

#include "Dialect/Problem.h"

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
static MlirType sharedType(Graph *g, MlirType type, Term *term, bool takesFactors) {
  MlirType own = peelOperand((Operand){term, 1}, (MlirType){NULL}, takesFactors).term->type;
  return !type.ptr || mlirTypeEqual(type, own) ? own : mlirF32TypeGet(g->context);
}

/// `dot` is `factor` times the sum of `q * k` along `depth`.
typedef struct Product {
  Term *dot, *q, *k;
  double factor;
  Axis depth;
} Product;

static bool matchProduct(Graph *g, const Softmax *softmax, Term *dot, Product *p) {
  if (!isReduction(dot, "arith.addf") || (dependsOn(softmax->key, KEY) && !dependsOn(dot, KEY)))
    return false;
  *p = (Product){.dot = dot, .factor = 1, .depth.extent = extentOfReduction(g, dot)};
  p->depth.index = variableIndex(g, DEPTH, p->depth.extent);
  Term *product = withoutCasts(foldedAt(g, dot, p->depth.index, p->depth.extent));
  while (peelFactor(&product, &p->factor))
    product = withoutCasts(product);
  if (!isOperation(product, "arith.mulf"))
    return false;
  int keySide = !dependsOn(product->operands[0], KEY);
  p->k = product->operands[keySide];
  p->q = product->operands[1 - keySide];
  return !dependsOn(p->q, KEY);
}

static MlirType sharedTypeWith(Graph *g, MlirType type, const Product *p) {
  return sharedType(g, sharedType(g, type, p->q, true), p->k, true);
}

static void convertProduct(Graph *g, Product *p, MlirType type) {
  Operand q = peelOperand((Operand){p->q, 1}, type, true);
  Operand k = peelOperand((Operand){p->k, 1}, type, true);
  p->q = convertFloat(g, q.term, type);
  p->k = convertFloat(g, k.term, type);
  p->factor *= q.factor * k.factor;
}

/// Of several products, the others are left to be a bias. The deepest is the costliest to leave.
static Product findDeepestProduct(Graph *g, const Softmax *softmax, Subterms all) {
  Product best = {0}, trial;
  for (int i = 0; i < all.count; i++)
    if (matchProduct(g, softmax, all.items[i], &trial) &&
        (!best.dot || rangeOf(trial.depth.extent).high > rangeOf(best.depth.extent).high))
      best = trial;
  return best;
}

// Two products that are one, as in multi-head latent attention

static bool matchAddend(Graph *g, const Softmax *softmax, Term *addend, Product *p) {
  double factor = 1;
  for (addend = withoutCasts(addend); peelFactor(&addend, &factor);)
    addend = withoutCasts(addend);
  if (!matchProduct(g, softmax, addend, p))
    return false;
  p->factor *= factor;
  return isConstant(p->depth.extent) && isAttentionFloat(p->q->type);
}

/// An element at `depth`, if one tensor holds `second` right after `first`. Else null.
static Term *joinParts(Graph *g, const Term *first, const Term *second, const Product *parts,
                       Term *depth) {
  Term *step = addScaled(g, parts[1].depth.index, 1, parts[0].depth.extent);
  step = addScaled(g, step, -1, parts[0].depth.index);
  for (const Origin *a = first->origins; a; a = a->next)
    for (const Origin *b = second->origins; b; b = b->next) {
      Terms at = operandTerms(a->element);
      if (!isSame(a->element->value, b->element->value) || at.count == 0)
        continue;
      Term **last = &at.items[at.count - 1];
      Term *offset = addScaled(g, *last, -1, parts[0].depth.index);
      *last = addScaled(g, *last, 1, step);
      if (!offset || dependsOn(offset, DEPTH) ||
          elementTerm(g, a->element->value, at) != b->element)
        continue;
      *last = addScaled(g, offset, 1, depth);
      Term *whole = termAt(g, a->element->value, at);
      for (int d = 0; d < at.count - 1; d++)
        whole = dependsOn(at.items[d], DEPTH) ? NULL : whole;
      return whole;
    }
  return NULL;
}

static void setProducts(Graph *g, Formula *f, Product first, Product second) {
  Term *count = addScaled(g, first.depth.extent, 1, second.depth.extent);
  f->depth = (Axis){variableIndex(g, DEPTH, count), count};
  Product parts[] = {second, first};
  if (!joinParts(g, second.k, first.k, parts, f->depth.index)) {
    parts[0] = first;
    parts[1] = second;
  }
  Term *q = joinParts(g, parts[0].q, parts[1].q, parts, f->depth.index);
  Term *k = joinParts(g, parts[0].k, parts[1].k, parts, f->depth.index);
  f->q = q ? q : parts[0].q;
  f->k = k ? k : parts[0].k;
  f->restOfQ = q ? NULL : parts[1].q;
  f->restOfK = k ? NULL : parts[1].k;
  f->partDepths[0] = parts[0].depth;
  f->partDepths[1] = parts[1].depth;
}

/// Whether `sum` adds to the deepest product another that has the same factor, and whose k does not
/// vary with the query, as that of relative positions would.
static bool matchTwoProducts(Graph *g, Formula *f, Term *sum, const Term *deepest) {
  Product a, b;
  if (!isOperation(sum, "arith.addf") || !matchAddend(g, &f->softmax, sum->operands[0], &a) ||
      !matchAddend(g, &f->softmax, sum->operands[1], &b) || (a.dot != deepest && b.dot != deepest))
    return false;
  Product first = a.dot == deepest ? a : b, second = a.dot == deepest ? b : a;
  if ((second.k->variables & ~(first.k->variables | f->v->variables)) ||
      a.depth.extent->constant.integer + b.depth.extent->constant.integer > MAX_HEAD_SIZE)
    return false;
  MlirType type = sharedType(g, (MlirType){NULL}, f->v, false);
  type = sharedTypeWith(g, sharedTypeWith(g, type, &first), &second);
  convertProduct(g, &first, type);
  convertProduct(g, &second, type);
  if (!areNearlyEqual(first.factor, second.factor))
    return false;
  setProducts(g, f, first, second);
  f->dot = sum;
  f->factor = first.factor;
  return true;
}

// The whole

static void findDot(Graph *g, Formula *f) {
  Subterms all = subtermsOf(g, f->softmax.scores);
  Product deepest = findDeepestProduct(g, &f->softmax, all);
  if (!deepest.dot)
    return;
  f->firstMatmul = definingOp(deepest.dot->value);
  bool areFloats = isAttentionFloat(deepest.q->type) && isAttentionFloat(f->v->type);
  for (int i = 0; areFloats && i < all.count; i++)
    if (matchTwoProducts(g, f, all.items[i], deepest.dot))
      return;
  if (areFloats)
    convertProduct(g, &deepest,
                   sharedTypeWith(g, sharedType(g, (MlirType){NULL}, f->v, false), &deepest));
  f->dot = deepest.dot;
  f->q = deepest.q;
  f->k = deepest.k;
  f->factor = deepest.factor;
  f->depth = deepest.depth;
}

bool matchFormula(Graph *g, Goal goal, Term *element, Formula *f, Miss *nearest) {
  *f = (Formula){.element = element};
  if (!element || !matchOutput(g, goal.site, f, nearest))
    return false;
  dropEarlierShift(g, &f->softmax);
  if (goal.wantsDot)
    findDot(g, f);
  const Term *terms[] = {f->output, f->softmax.exponential,           f->v, f->q,
                         f->k,      f->dot ? NULL : f->softmax.scores};
  for (int i = 0; i < COUNT_OF(terms); i++)
    if (terms[i] && !isAttentionFloat(terms[i]->type))
      return miss(nearest, PROGRESS_SOFTMAX, "it computes in %s, not in f16, bf16 or f32",
                  typeText(g->arena, terms[i]->type));
  MlirType type = f->dot ? f->q->type : sharedType(g, (MlirType){NULL}, f->v, false);
  f->v = convertFloat(g, peelOperand((Operand){f->v, 1}, type, false).term, type);
  return true;
}
