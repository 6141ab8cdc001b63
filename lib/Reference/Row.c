#include "Reference/Row.h"

#include "Reference/DropoutMask.h"
#include "Support/Numbers.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

double loadPerScore(const Operands *operands, Role role, const ScorePosition *at) {
  int64_t index[ATTN_MAX_RANK];
  scoreIndex(operands, role, (Place){at->b, at->h, at->i}, at->j, index);
  return loadAt(operands->tensors[role], index);
}

void loadScaledRow(const Tensor *row, double scale, double *features) {
  int64_t step = row->strides[0] * elementBytes(row->element);
  for (int64_t c = 0; c < row->shape[0]; ++c)
    features[c] = scale * loadElement(row->element, (char *)row->data + c * step);
}

/// Reads a row of q, k or v, times its scale.
static void loadFeatures(RowEvaluator *evaluator, Role role, Place place, int64_t batch,
                         double *features) {
  const Operands *operands = evaluator->operands;
  const Problem *problem = &operands->problem;
  const Tensor *tensor = operands->tensors[role];
  Dimensions dims = dimensionsOfClause(problem, role);
  double scale = operandFactor(operands, role, batch, place);
  int64_t first = role == CLAUSE_V ? problem->firstValue : 0;
  Tensor row = {.element = tensor->element,
                .rank = 1,
                .shape = {role == CLAUSE_V ? problem->dValue : problem->dHead},
                .strides = {tensor->strides[dims.feature]},
                .data = featureAt(tensor, dims, place, first)};
  // An f8E5M2 is the high byte of an f16.
  bool isHalf = row.element == ATTN_F16 ||
                (row.element == ATTN_F8E5M2 && mlirTypeIsAF16(weightTypeOf(problem)));
  double flushed =
      evaluator->flushesHalfSubnormals && isHalf ? SMALLEST_NORMAL_F16 * fabs(scale) : 0;
  evaluator->flushed[role] = role == CLAUSE_Q ? flushed : fmax(flushed, evaluator->flushed[role]);
  if (role != CLAUSE_K || !problem->isVectorized) {
    loadScaledRow(&row, scale, features);
    return;
  }
  for (int64_t c = 0; c < problem->dHead; ++c)
    features[c] = scale * loadElement(row.element, featureAt(tensor, dims, place, c));
}

static ElementType weightElement(const Problem *problem) {
  ElementType type = ATTN_F32;
  readElementType(weightTypeOf(problem), &type);
  return type;
}

void freeRowEvaluator(RowEvaluator *evaluator) {
  free(evaluator->keys);
  free(evaluator->values);
  free(evaluator->terms);
  free(evaluator->registers);
  free(evaluator->visibleRegisters);
}

static bool reserveKeys(RowEvaluator *evaluator, int64_t count) {
  const Problem *problem = &evaluator->operands->problem;
  if (count <= evaluator->capacity)
    return true;
  freeRowEvaluator(evaluator);
  evaluator->keys = malloc(sizeof(double) * (size_t)(count * problem->dHead));
  evaluator->values = malloc(sizeof(double) * (size_t)(count * problem->dValue));
  evaluator->terms = malloc(sizeof(Term) * (size_t)count);
  evaluator->registers = evaluator->score ? createRegisters(evaluator->score) : NULL;
  evaluator->visibleRegisters = evaluator->visible ? createRegisters(evaluator->visible) : NULL;
  bool hasAll = (evaluator->visibleRegisters || !evaluator->visible) && evaluator->keys &&
                evaluator->values && evaluator->terms &&
                (evaluator->registers || !evaluator->score);
  evaluator->capacity = hasAll ? count : 0;
  return hasAll;
}

bool loadKvHead(RowEvaluator *evaluator, const Sequence *sequence, int64_t kvHead) {
  if (evaluator->isLoaded && evaluator->batch == sequence->batch && evaluator->kvHead == kvHead)
    return true;
  const Operands *operands = evaluator->operands;
  int64_t dHead = operands->problem.dHead, dValue = operands->problem.dValue;
  KeyRange live = sequence->liveKeys;
  evaluator->batch = sequence->batch;
  evaluator->kvHead = kvHead;
  evaluator->isLoaded = reserveKeys(evaluator, live.end - live.begin);
  evaluator->flushed[CLAUSE_K] = evaluator->flushed[CLAUSE_V] = 0;
  memset(evaluator->isColumnUnspecified, 0, (size_t)dValue);
  for (int64_t n = 0; evaluator->isLoaded && n < live.end - live.begin; ++n) {
    Place place = keyPlace(operands, sequence, kvHead, live.begin + n);
    double *value = evaluator->values + n * dValue;
    loadFeatures(evaluator, CLAUSE_K, place, sequence->batch, evaluator->keys + n * dHead);
    loadFeatures(evaluator, CLAUSE_V, place, sequence->batch, value);
    // Even where it is hidden, a value that is not padding may arrive as 0 * NaN.
    for (int64_t c = 0; c < dValue; ++c)
      evaluator->isColumnUnspecified[c] |= !isfinite(value[c]);
  }
  return evaluator->isLoaded;
}

static Dot joinDots(Dot x, Dot y) {
  return (Dot){x.sum + y.sum, x.magnitude + y.magnitude,
               x.largest > y.largest ? x.largest : y.largest};
}

/// Several running sums, so that the compiler may keep them in vectors.
Dot dotProduct(const double *a, const double *b, int64_t count) {
  enum { LANES = 8 };
  double sums[LANES] = {0}, magnitudes[LANES] = {0}, largest[LANES] = {0};
  int64_t c = 0;
  for (; c + LANES <= count; c += LANES)
    for (int lane = 0; lane < LANES; ++lane) {
      double term = a[c + lane] * b[c + lane];
      sums[lane] += term;
      magnitudes[lane] += fabs(term);
      largest[lane] = fabs(term) > largest[lane] ? fabs(term) : largest[lane];
    }
  Dot product = {0};
  for (; c < count; ++c)
    product = joinDots(product, (Dot){a[c] * b[c], fabs(a[c] * b[c]), fabs(a[c] * b[c])});
  for (int lane = 0; lane < LANES; ++lane)
    product = joinDots(product, (Dot){sums[lane], magnitudes[lane], largest[lane]});
  return product;
}

static bool hasInfinity(const double *features, int64_t count) {
  for (int64_t c = 0; c < count; ++c)
    if (isinf(features[c]))
      return true;
  return false;
}

static ScorePosition inWhole(const RowEvaluator *evaluator, const ScorePosition *at) {
  Origin origin = evaluator->origin;
  return (ScorePosition){at->b + origin.b, at->h + origin.h, at->i + origin.i, at->j + origin.j,
                         at->p + origin.j};
}

bool isKeyVisible(const RowEvaluator *evaluator, const ScorePosition *at) {
  const Operands *operands = evaluator->operands;
  const Problem *problem = &operands->problem;
  if (operands->tensors[CLAUSE_BLOCKS]) {
    ScorePosition block = {at->b, at->h, at->i / problem->blockRows,
                           .j = at->j / problem->blockKeys};
    double kind = loadPerScore(operands, CLAUSE_BLOCKS, &block);
    if (kind != BLOCK_MIXED)
      return kind > BLOCK_MIXED;
  }
  if (operands->tensors[CLAUSE_MASK] && loadPerScore(operands, CLAUSE_MASK, at) == 0)
    return false;
  ScorePosition whole = inWhole(evaluator, at);
  return !evaluator->visible || runVisible(evaluator->visible, evaluator->visibleRegisters, &whole);
}

double modifyScore(const RowEvaluator *evaluator, const ScorePosition *at, double score,
                   double skew) {
  const Operands *operands = evaluator->operands;
  double cap = operands->problem.softcap;
  if (cap > 0) {
    score = cap * tanh(score / cap);
    score += skew * fabs(score);
  }
  if (operands->tensors[CLAUSE_BIAS])
    score = (float)(score + loadPerScore(operands, CLAUSE_BIAS, at));
  if (!evaluator->score)
    return score;
  ScorePosition whole = inWhole(evaluator, at);
  return runScore(evaluator->score, evaluator->registers, (float)score, &whole, skew);
}

double flushedMagnitude(const double *a, double aFlushed, const double *b, double bFlushed,
                        int64_t count) {
  double magnitude = 0;
  for (int64_t c = 0; (aFlushed > 0 || bFlushed > 0) && c < count; ++c)
    if (fabs(a[c]) < aFlushed || fabs(b[c]) < bFlushed)
      magnitude += fabs(a[c] * b[c]);
  return magnitude;
}

double truncationError(const RowEvaluator *evaluator, int64_t count) {
  bool isF32 = evaluator->operands->tensors[CLAUSE_Q]->element == ATTN_F32;
  return evaluator->truncatesSums && !isF32 ? F32_ROUNDING * (double)count / 2 : 0;
}

/// Each addition rounds at the size of the running sum. That is about the result's, unless a large
/// term stays in it until another cancels it. Such a term counts for as much as the allowance for
/// all magnitudes leaves uncovered, which on ordinary data is nothing.
double dotError(const RowEvaluator *evaluator, Dot dot, int64_t count) {
  enum { SCALINGS = 3 };
  double root = sqrt((double)count);
  double running = fmax(fabs(dot.sum), dot.largest - 2 * dot.magnitude / root);
  return F32_ROUNDING * (2 * dot.magnitude + root * running + SCALINGS * fabs(dot.sum)) +
         truncationError(evaluator, count) * running;
}

/// Follows both ends of the product's error through the rest of the score. That way a rounding
/// which every device must do alike, as beside a bias of 1e10, costs nothing.
static void findErrors(const RowEvaluator *evaluator, const ScorePosition *at, const double *key,
                       Dot dot, Term *term) {
  const Problem *problem = &evaluator->operands->problem;
  const double *flushed = evaluator->flushed;
  double lost =
      flushedMagnitude(evaluator->query, flushed[CLAUSE_Q], key, flushed[CLAUSE_K], problem->dHead);
  double error = fabs(problem->scale) * (dotError(evaluator, dot, problem->dHead) + lost);
  double low = modifyScore(evaluator, at, term->product - error, -APPROXIMATION);
  double high = modifyScore(evaluator, at, term->product + error, APPROXIMATION);
  term->productError = error;
  term->scoreError = fmax(fabs(low - term->score), fabs(high - term->score));
}

static void gatherTerms(RowEvaluator *evaluator, const Sequence *sequence, ScorePosition at,
                        SoftmaxRow *row) {
  const Operands *operands = evaluator->operands;
  int64_t dHead = operands->problem.dHead;
  KeyRange keys = keysOfRow(operands, sequence, at.i);
  loadFeatures(evaluator, CLAUSE_Q, queryPlace(sequence, at.h, at.i), at.b, evaluator->query);
  for (at.j = keys.begin; at.j < keys.end; ++at.j) {
    if (!isKeyVisible(evaluator, &at))
      continue;
    int64_t n = at.j - sequence->liveKeys.begin;
    const double *key = evaluator->keys + n * dHead;
    Dot dot = dotProduct(evaluator->query, key, dHead);
    double scaled = operands->problem.scale * dot.sum;
    double score = modifyScore(evaluator, &at, scaled, 0);
    row->isUnspecified |=
        score > FLT_MAX || fabs(scaled) > FLT_MAX ||
        (isnan(scaled) && (hasInfinity(evaluator->query, dHead) || hasInfinity(key, dHead)));
    if (score == -INFINITY)
      continue;
    Term *term = &evaluator->terms[row->count++];
    *term = (Term){.score = score,
                   .value = evaluator->values + n * row->width,
                   .key = at.j,
                   .product = scaled};
    if (evaluator->wantsErrors)
      findErrors(evaluator, &at, key, dot, term);
  }
}

static void dropTerms(RowEvaluator *evaluator, ScorePosition at, int64_t count) {
  static const double zeros[MAX_HEAD_SIZE];
  const Operands *operands = evaluator->operands;
  Origin origin = evaluator->origin;
  uint64_t key = keyOfHead(operands->tensors[CLAUSE_SEED], at.b + origin.b, at.h + origin.h);
  uint32_t threshold = dropoutRate(&operands->problem).threshold;
  for (Term *term = evaluator->terms; term < evaluator->terms + count; ++term) {
    term->isDropped = drawOfWeight(key, at.i + origin.i, term->key + origin.j) < threshold;
    term->value = term->isDropped ? zeros : term->value;
  }
}

bool gatherRow(RowEvaluator *evaluator, const Sequence *sequence, int64_t head, int64_t i,
               SoftmaxRow *row) {
  const Operands *operands = evaluator->operands;
  const Problem *problem = &operands->problem;
  const Tensor *sinks = operands->tensors[CLAUSE_SINKS];
  *row = (SoftmaxRow){.width = problem->dValue,
                      .sink = sinks ? loadAt(sinks, &head) : -INFINITY,
                      .weightType = weightElement(problem),
                      .isColumnUnspecified = evaluator->isColumnUnspecified,
                      .scratch = evaluator->scratch};
  if (i >= sequence->queries)
    return true;
  if (!loadKvHead(evaluator, sequence, head / (problem->nHead / problem->nKvHead)))
    return false;
  ScorePosition at = {.b = sequence->batch, .h = head, .i = i, .p = i + sequence->diagonal};
  evaluator->origin = sequence->origin;
  gatherTerms(evaluator, sequence, at, row);
  if (operands->tensors[CLAUSE_SEED] && row->count > 0)
    dropTerms(evaluator, at, row->count);
  row->terms = evaluator->terms;
  row->flushedValue = evaluator->flushed[CLAUSE_V];
  return true;
}
