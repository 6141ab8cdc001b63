// Beside each number goes the error of an unfused computation, in the terms of WeightedMean.c:
//
//   P                  the score's and exp's; in a row that is divided by its own sum, the sum's
//   d_out . v, delta   a dot product's, and what rounding d_out does to it
//   score's slope      its change over the product's error; for each op 8u and a unit of its type
//   softcap's slope    likewise, and 10u however small it is
//   dS                 those of its three factors
//   P, dS as operands  also r times their size, and a sum's; n / 2 more units where it is truncated
//
// A term of dq, dk or dv errs by its operand's error times an element of k, q or d_out. The
// absolute bound adds the terms' errors. The RMS bound adds their squares, and two sums with signs:
// all terms may grow together, or equal ones round alike, and all of a row's keys share delta's
// error.
#include "Reference/RowGradients.h"

#include <math.h>

/// Past this the products' own error is of the order of 1, and no LSE fits them.
#define LARGEST_PRODUCT 0x1p20

typedef struct GradientRow {
  const Sequence *sequence;
  ScorePosition at;
  SoftmaxRow softmax;
  Inexact lse, delta;
  double qFactor; ///< The size of q_scale, which dS carries.
  /// The logarithm of what the weights are divided by, and its least and most on a device.
  double logSum, lowestLogSum, highestLogSum;
  bool isNormalised, losesDOut;
} GradientRow;

Soundness soundnessOf(const double *numbers, int64_t count) {
  Soundness soundness = SOUND;
  for (int64_t n = 0; n < count; ++n)
    if (!isfinite(numbers[n]))
      soundness = worseOf(soundness, isnan(numbers[n]) ? HOLDS_NAN : OUT_OF_RANGE);
  return soundness;
}

static void inspect(GradientEvaluator *e, const double *numbers, int64_t count) {
  e->ofRow = worseOf(e->ofRow, soundnessOf(numbers, count));
}

static double loadOfRow(const Tensor *tensor, const Problem *problem, Place place) {
  return tensor ? loadElement(ATTN_F32, addressOf(tensor, problem->lseDims, place)) : 0;
}

static void loadFeaturesOfRow(const Tensor *tensor, const Problem *problem, Place place,
                              double *features) {
  Tensor row = rowAt(tensor, problem->queryDims, place);
  loadScaledRow(&row, 1, features);
}

/// Operands of the device's products that are smaller count as 0.
static double flushedSize(const GradientEvaluator *e, const GradientRow *row) {
  bool flushes = e->forward.flushesHalfSubnormals && row->softmax.weightType == ATTN_F16;
  return flushes ? SMALLEST_NORMAL_F16 : 0;
}

static void findFlushed(const double *features, int64_t count, double flushed, double *losses) {
  for (int64_t c = 0; c < count; ++c)
    losses[c] = fabs(features[c]) < flushed ? features[c] : 0;
}

/// The rounding of d_out is the same on every device, so its loss is known and not just bounded.
static void roundDOut(GradientEvaluator *e, GradientRow *row) {
  for (int64_t c = 0; c < row->softmax.width; ++c) {
    double rounded = roundToElement(row->softmax.weightType, e->dOut[c]);
    e->dOutLosses[c] = e->dOut[c] - (fabs(rounded) < flushedSize(e, row) ? 0 : rounded);
    row->losesDOut |= e->dOutLosses[c] != 0;
  }
  inspect(e, e->dOutLosses, row->softmax.width);
}

/// With a row of v, or of out.
static Inexact dotWithDOut(const GradientEvaluator *e, const GradientRow *row,
                           const double *features, double flushed) {
  int64_t width = row->softmax.width;
  Dot dot = dotProduct(e->dOut, features, width);
  double lost = row->losesDOut ? fabs(dotProduct(e->dOutLosses, features, width).sum) : 0;
  lost += flushedMagnitude(e->dOut, 0, features, flushed, width);
  return (Inexact){dot.sum, dotError(&e->forward, dot, width) + lost};
}

static Inexact subtract(Inexact a, Inexact b) {
  double difference = a.value - b.value;
  return (Inexact){difference, a.error + b.error + F32_ROUNDING * fabs(difference)};
}

/// The device's own forward gave it another out. The columns' errors are independent.
static double inheritedDeltaError(GradientEvaluator *e, Place place) {
  const Problem *problem = &e->forward.operands->problem;
  if (!e->request->outAllowance)
    return 0;
  double *bounds = e->forward.scratch, squares = 0;
  loadFeaturesOfRow(&e->request->outAllowance->bounds, problem, place, bounds);
  inspect(e, bounds, problem->dValue);
  for (int64_t c = 0; c < problem->dValue; ++c)
    squares += pow(e->dOut[c] * bounds[c], 2);
  return sqrt(squares);
}

static void readGiven(GradientEvaluator *e, GradientRow *row, Place place) {
  const Operands *operands = e->forward.operands;
  const Problem *problem = &operands->problem;
  const Allowance *ofLse = e->request->lseAllowance;
  row->lse = (Inexact){loadOfRow(operands->tensors[ROLE_LSE], problem, place),
                       loadOfRow(ofLse ? &ofLse->bounds : NULL, problem, place)};
  loadFeaturesOfRow(operands->tensors[ROLE_OUT], problem, place, e->out);
  loadFeaturesOfRow(operands->tensors[ROLE_D_OUT], problem, place, e->dOut);
  inspect(e, e->forward.query, problem->dHead);
  inspect(e, e->out, problem->dValue);
  inspect(e, e->dOut, problem->dValue);
  roundDOut(e, row);
  findFlushed(e->forward.query, problem->dHead, e->forward.flushed[CLAUSE_Q], e->queryLosses);
  Inexact dLse = {.value = loadOfRow(operands->tensors[ROLE_D_LSE], problem, place)};
  row->delta = subtract(dotWithDOut(e, row, e->out, 0), dLse);
  row->delta.error += inheritedDeltaError(e, place);
}

static void normalise(const Problem *problem, GradientRow *row) {
  double lse = row->lse.value;
  if ((!problem->bias.ptr && !problem->score.ptr) || !(fabs(lse) >= COARSE_LSE))
    return;
  double logSum = skewedLogSum(&row->softmax, lse, 0), summing = summingError(row->softmax.count);
  if (logSum == -INFINITY)
    return;
  row->isNormalised = true;
  row->logSum = logSum;
  row->lowestLogSum = skewedLogSum(&row->softmax, lse, -1) - summing;
  row->highestLogSum = skewedLogSum(&row->softmax, lse, 1) + summing;
}

/// P of a term, or the sink's weight.
static Inexact weightOf(GradientEvaluator *e, const GradientRow *row, int64_t n) {
  Exponent x = termExponent(&row->softmax, row->lse.value, n);
  double weight = exp(x.value - row->logSum);
  // Dividing by the sum undoes an error of the LSE.
  double error = x.error + (row->isNormalised ? 0 : row->lse.error);
  double most = exp(x.value + error - row->lowestLogSum);
  double least = exp(x.value - error - row->highestLogSum);
  if (isinf((float)exp(x.value + error)))
    e->ofRow = OUT_OF_RANGE;
  inspect(e, &weight, 1);
  most = row->isNormalised ? fmin(most, 1 + APPROXIMATION) : most;
  return (Inexact){weight, fmax(most - weight, weight - least) + roundingError(ATTN_F32, weight)};
}

/// The derivatives of the final score.
typedef struct ScoreSlopes {
  Inexact inBias, inProduct;
} ScoreSlopes;

static ScoreSlopes slopesAt(const GradientEvaluator *e, const ScorePosition *at, double product,
                            double skew) {
  const RowEvaluator *forward = &e->forward;
  double cap = forward->operands->problem.softcap;
  Inexact ofScore = {.value = 1};
  if (forward->score) {
    (void)modifyScore(forward, at, product, skew);
    ofScore = slopeOfScore(forward->score, forward->registers, e->slopes);
  }
  if (cap == 0)
    return (ScoreSlopes){ofScore, ofScore};
  // A device has 1 - tanh^2, whose error does not shrink with it.
  Inexact ofCap = {pow(cosh(product / cap), -2), 2 * APPROXIMATION + 2 * F32_ROUNDING};
  return (ScoreSlopes){ofScore, multiplyInexact(ofScore, ofCap)};
}

static void widen(Inexact *slope, Inexact low, Inexact high) {
  slope->error += fmax(fabs(low.value - slope->value), fabs(high.value - slope->value));
}

/// Both ends of the product's error are followed, so a kink between them excuses either slope.
static ScoreSlopes slopesOf(const GradientEvaluator *e, const ScorePosition *at, const Term *term) {
  ScoreSlopes slopes = slopesAt(e, at, term->product, 0);
  if (!e->forward.wantsErrors)
    return slopes;
  ScoreSlopes low = slopesAt(e, at, term->product - term->productError, -APPROXIMATION);
  ScoreSlopes high = slopesAt(e, at, term->product + term->productError, APPROXIMATION);
  widen(&slopes.inBias, low.inBias, high.inBias);
  widen(&slopes.inProduct, low.inProduct, high.inProduct);
  return slopes;
}

/// `weight * difference * slope`. The difference's error is largely delta's, which a row shares.
static Factor gradientOfScore(Inexact weight, Inexact difference, Inexact slope) {
  Inexact product = multiplyInexact(multiplyInexact(weight, difference), slope);
  return (Factor){product.value, product.error + roundingError(ATTN_F32, fabs(product.value)),
                  weight.value * difference.error * slope.value};
}

/// As one of `count` terms of an f32 sum.
static Factor summed(Factor factor, int64_t count) {
  factor.error += fabs(factor.value) * summingError(count);
  return factor;
}

/// As the left operand of a product of depth `count`. It has the factor `gain` when it is rounded
/// to q's type, which matters at the ends of that type's range.
static Factor rounded(GradientEvaluator *e, const GradientRow *row, Factor factor, double gain,
                      int64_t count) {
  if (!e->forward.wantsErrors || gain == 0)
    return factor;
  ElementType type = row->softmax.weightType;
  double size = fabs(factor.value), most = gain * (size + factor.error);
  if (most > 0x1p15 && isinf(roundToElement(type, most)))
    e->ofRow = OUT_OF_RANGE;
  bool isFlushed = flushedSize(e, row) > 0 && gain * (size - factor.error) < flushedSize(e, row);
  factor.error += isFlushed ? size : roundingError(type, most) / gain;
  factor.error += size * truncationError(&e->forward, count);
  return summed(factor, count);
}

static int64_t biasElement(const Operands *operands, const ScorePosition *at) {
  const Tensor *bias = operands->tensors[CLAUSE_BIAS];
  int64_t index[ATTN_MAX_RANK], element = 0;
  scoreIndex(operands, CLAUSE_BIAS, (Place){at->b, at->h, at->i}, at->j, index);
  for (int d = 0; d < bias->rank; ++d)
    element = element * bias->shape[d] + index[d];
  return element;
}

static int64_t rowsOfHead(const Operands *operands) {
  return operands->sizes[SIZE_BATCH] * operands->sizes[SIZE_N_CTX_Q];
}

/// To a gradient whose elements share all the scores' terms between them.
static void addToShared(const Operands *operands, const Tally *tally, int64_t element,
                        Factor factor) {
  int64_t scores = rowsOfHead(operands) * operands->problem.nHead * operands->sizes[SIZE_N_CTX_KV];
  addMultiple(tally, element, 1, summed(factor, scores / tally->count), (double[]){1});
}

static TableSlope tableSlopeAt(const GradientEvaluator *e, const ScorePosition *at, int read,
                               double product, double skew) {
  (void)modifyScore(&e->forward, at, product, skew);
  return slopeOfRead(e->forward.score, read, e->forward.registers, e->slopes);
}

/// Where the score itself chooses the element, a device may be right to choose its neighbour.
static void addToTable(const GradientEvaluator *e, const ScorePosition *at, const Term *term,
                       int read, Inexact weight, Inexact difference) {
  TableSlope own = tableSlopeAt(e, at, read, term->product, 0);
  const Tally *tally = &e->dTables[own.table];
  if (own.element < 0)
    return;
  if (e->forward.wantsErrors) {
    TableSlope low = tableSlopeAt(e, at, read, term->product - term->productError, -APPROXIMATION);
    TableSlope high = tableSlopeAt(e, at, read, term->product + term->productError, APPROXIMATION);
    widen(&own.slope, low.slope, high.slope);
    if (low.element != high.element || !isfinite(own.slope.value + own.slope.error)) {
      leaveUnspecified(tally, low.element, 1);
      leaveUnspecified(tally, high.element, 1);
    }
  }
  addToShared(e->forward.operands, tally, own.element,
              gradientOfScore(weight, difference, own.slope));
}

static void addTerm(GradientEvaluator *e, GradientRow *row, int64_t n) {
  const Problem *problem = &e->forward.operands->problem;
  const double *flushed = e->forward.flushed;
  const Term *term = &row->softmax.terms[n];
  int64_t dHead = problem->dHead, dValue = problem->dValue;
  int64_t live = term->key - row->sequence->liveKeys.begin;
  int64_t rows = row->sequence->queries * (problem->nHead / problem->nKvHead);
  const double *key = e->forward.keys + live * dHead;
  row->at.j = term->key;
  if (fabs(term->product) > LARGEST_PRODUCT)
    e->ofRow = OUT_OF_RANGE;

  Inexact weight = weightOf(e, row, n);
  Inexact difference = subtract(dotWithDOut(e, row, term->value, flushed[CLAUSE_V]), row->delta);
  ScoreSlopes slopes = slopesOf(e, &row->at, term);
  inspect(e, &slopes.inBias.value, 1);
  Factor dS = gradientOfScore(weight, difference, slopes.inProduct);
  Factor p = rounded(e, row, (Factor){weight.value, weight.error, 0}, 1, rows);
  // The sum that dq is divided by is known only after its last key.
  addMultiple(&e->dq, 0, dHead,
              rounded(e, row, dS, row->qFactor * exp(row->logSum), row->softmax.count), key);
  addMultiple(&e->dk, live * dHead, dHead, rounded(e, row, dS, row->qFactor, rows),
              e->forward.query);
  if (!term->isDropped)
    addMultiple(&e->dv, live * dValue, dValue, p, e->dOut);
  if (e->dBias)
    addToShared(e->forward.operands, e->dBias, biasElement(e->forward.operands, &row->at),
                gradientOfScore(weight, difference, slopes.inBias));
  for (int read = 0; read < e->readCount; ++read)
    addToTable(e, &row->at, term, read, weight, difference);

  if (row->losesDOut && !term->isDropped)
    addLosses(&e->dv, live * dValue, dValue, weight.value, e->dOutLosses);
  if (flushedSize(e, row) > 0) {
    findFlushed(key, dHead, flushed[CLAUSE_K], e->keyLosses);
    addLosses(&e->dq, 0, dHead, dS.value, e->keyLosses);
    addLosses(&e->dk, live * dHead, dHead, dS.value, e->queryLosses);
  }
}

/// The sink is a key whose value is 0.
static void addSink(GradientEvaluator *e, const GradientRow *row) {
  Inexact weight = weightOf(e, row, row->softmax.count);
  Factor factor = gradientOfScore(weight, row->delta, (Inexact){.value = -1});
  addMultiple(e->dSinks, row->at.h, 1, summed(factor, rowsOfHead(e->forward.operands)),
              (double[]){1});
}

static void leaveRowUnspecified(const GradientEvaluator *e, GradientRow *row) {
  KeyRange live = row->sequence->liveKeys;
  leaveUnspecified(&e->dq, 0, e->dq.count);
  if (e->dSinks)
    leaveUnspecified(e->dSinks, row->at.h, 1);
  for (row->at.j = live.begin; e->dBias && row->at.j < live.end; ++row->at.j)
    leaveUnspecified(e->dBias, biasElement(e->forward.operands, &row->at), 1);
}

bool addRowGradients(GradientEvaluator *e, const Sequence *sequence, int64_t head, int64_t i) {
  GradientRow row = {.sequence = sequence,
                     .at = {.b = sequence->batch, .h = head, .i = i, .p = i + sequence->diagonal}};
  if (!gatherRow(&e->forward, sequence, head, i, &row.softmax))
    return false;
  row.qFactor =
      fabs(operandFactor(e->forward.operands, CLAUSE_Q, sequence->batch, (Place){.head = head}));
  clearTally(&e->dq);
  e->ofRow = row.softmax.isUnspecified ? OUT_OF_RANGE : e->ofKeys;
  readGiven(e, &row, queryPlace(sequence, head, i));
  if (row.lse.value != -INFINITY) {
    inspect(e, (double[]){row.lse.value, row.lse.error, row.delta.value}, 3);
    normalise(&e->forward.operands->problem, &row);
    for (int64_t n = 0; n < row.softmax.count; ++n)
      addTerm(e, &row, n);
    if (e->dSinks && row.softmax.sink != -INFINITY)
      addSink(e, &row);
  }
  if (e->ofRow != SOUND)
    leaveRowUnspecified(e, &row);
  return true;
}
