// An element's bound is twice the unfused error, plus a unit in its last place. With w a key's
// weight, u = 2^-24, and r half an epsilon of q's type, each of n keys adds to that error:
//
//   its weight is rounded        r * w * |v|, and more if it underflows
//   the terms are summed in f32  (sqrt(n) + 2) * u * w * |v|; n / 4 more units if all v are equal
//   its score is off by e        e * w * |v - out| for a small e, and never more than |v - out|
//
// Row.c starts e as u * |scale| * (2 * sum |q * k| + (sqrt(d_head) + 3) * |dot|), or more if large
// terms cancel. Where sums are truncated, as on NVIDIA's tensor cores, errors do not cancel, and
// d_head / 2 joins the root. Each function that hardware approximates adds 4u, and exp a few u. The
// LSE's bound has no part for rounded weights.
#include "Reference/WeightedMean.h"

#include <float.h>
#include <math.h>

typedef struct Totals {
  double maximum, sum; ///< The sum is of exp(score - maximum). Both include the sink.
  double *mean;
} Totals;

void addWeighted(double *restrict sums, const double *restrict values, double factor,
                 int64_t count) {
  for (int64_t c = 0; c < count; ++c)
    sums[c] += factor * values[c];
}

static Totals addUp(const SoftmaxRow *row) {
  Totals totals = {.maximum = row->sink, .mean = row->scratch};
  for (int64_t n = 0; n < row->count; ++n)
    totals.maximum = fmax(totals.maximum, row->terms[n].score);
  totals.sum = row->sink == -INFINITY ? 0 : exp(row->sink - totals.maximum);
  for (int64_t c = 0; c < row->width; ++c)
    totals.mean[c] = 0;
  for (int64_t n = 0; n < row->count; ++n) {
    double weight = exp(row->terms[n].score - totals.maximum);
    totals.sum += weight;
    addWeighted(totals.mean, row->terms[n].value, weight, row->width);
  }
  for (int64_t c = 0; row->count > 0 && c < row->width; ++c)
    totals.mean[c] /= totals.sum;
  return totals;
}

Exponent termExponent(const SoftmaxRow *row, double offset, int64_t n) {
  Term term = n < row->count ? row->terms[n] : (Term){.score = row->sink};
  if (n == row->count && row->sink != -INFINITY)
    term.scoreError = F32_ROUNDING * 2 * fabs(row->sink);
  double value = term.score - offset;
  // The subtraction and the change of base round, and so do exp and each later rescaling.
  // Past -104, exp is 0 in f32 however they round.
  return (Exponent){value, fmin(term.scoreError, FLT_MAX) +
                               F32_ROUNDING * (2 * fmin(fabs(value), 104) + 8)};
}

double skewedLogSum(const SoftmaxRow *row, double offset, double direction) {
  double largest = -INFINITY, sum = 0;
  for (int64_t n = 0; n <= row->count; ++n) {
    Exponent exponent = termExponent(row, offset, n);
    double skewed = exponent.value + direction * exponent.error;
    if (skewed > largest) {
      sum = sum * exp(largest - skewed) + 1;
      largest = skewed;
    } else if (skewed > -INFINITY) {
      sum += exp(skewed - largest);
    }
  }
  return largest + log(sum);
}

/// The most that its exponent's error can change a term's share of the sum.
static double shareError(Exponent exponent, double lowestLogSum) {
  return fmin(1, exp(exponent.value + exponent.error - lowestLogSum) * -expm1(-exponent.error));
}

double summingError(int64_t count) { return F32_ROUNDING * (sqrt((double)count) + 2); }

double roundingError(ElementType type, double size) {
  double relative = unitInLastPlace(type, 1) / 2;
  double underflow = fmax(unitInLastPlace(type, 0) / 2, 0x1p-118);
  return fmax(size * relative, fmin(size, underflow));
}

/// What rounding a weight to its type and adding it up can change it by.
static double weightError(const SoftmaxRow *row, double weight) {
  return roundingError(row->weightType, weight) + weight * summingError(row->count);
}

/// A rounded weight moves the mean by its value. A wrong score changes the divisor as well, and so
/// moves it only by the value's distance from the mean.
static void addErrors(double *restrict worst, double *restrict squares, const double *value,
                      const double *mean, double rounding, double shift, int64_t width) {
  for (int64_t c = 0; c < width; ++c) {
    double error = rounding * fabs(value[c]) + shift * fabs(value[c] - mean[c]);
    worst[c] += error;
    squares[c] += error * error;
  }
}

static void addFlushedValues(const SoftmaxRow *row, const double *value, double weight,
                             double *worst, double *squares) {
  for (int64_t c = 0; row->flushedValue > 0 && c < row->width; ++c)
    if (fabs(value[c]) < row->flushedValue) {
      worst[c] += weight * fabs(value[c]);
      squares[c] += pow(weight * value[c], 2);
    }
}

/// Equal terms round alike, so the errors of their sum add up instead of cancelling.
static double equalValuesError(const SoftmaxRow *row, int64_t column) {
  const Term *first = NULL;
  for (const Term *term = row->terms; term < row->terms + row->count; ++term) {
    if (term->isDropped)
      continue;
    first = first ? first : term;
    if (term->value[column] != first->value[column])
      return 0;
  }
  return F32_ROUNDING * (double)row->count / 4;
}

static void allowOut(const SoftmaxRow *row, const Totals *totals, double lowestLogSum,
                     const RowResults *results) {
  double *worst = row->scratch + row->width, *squares = worst + row->width;
  for (int64_t c = 0; c < row->width; ++c)
    worst[c] = squares[c] = 0;
  double allRounding = 0;
  for (int64_t n = 0; n < row->count; ++n) {
    Exponent exponent = termExponent(row, totals->maximum, n);
    double weight = exp(exponent.value), rounding = weightError(row, weight) / totals->sum;
    addFlushedValues(row, row->terms[n].value, weight / totals->sum, worst, squares);
    allRounding += rounding;
    addErrors(worst, squares, row->terms[n].value, totals->mean, rounding,
              shareError(exponent, lowestLogSum), row->width);
  }
  double sinkShift = shareError(termExponent(row, totals->maximum, row->count), lowestLogSum);
  for (int64_t c = 0; c < row->width; ++c) {
    double mean = fabs(totals->mean[c]);
    if (isnan(mean) || isinf(mean) || (row->isColumnUnspecified && row->isColumnUnspecified[c])) {
      storeAt(&results->outBounds, &c, isnan(mean) ? 0 : INFINITY);
      continue;
    }
    double shift = sinkShift + equalValuesError(row, c);
    double bound = SAFETY_FACTOR * (worst[c] + shift * mean);
    // Errors are taken as independent, but for a part that all share: equal weights round alike.
    double likely = SAFETY_FACTOR * (sqrt(squares[c]) + (allRounding + shift) * mean);
    double lastPlace = fmax(unitInLastPlace(results->out.element, mean + bound), FLT_MIN);
    storeAt(&results->outBounds, &c, fmin(bound + lastPlace, FLT_MAX));
    *results->outSquares += pow(fmin(bound, likely) + lastPlace, 2);
  }
}

static void allowLse(const SoftmaxRow *row, const Totals *totals, double lowestLogSum,
                     const RowResults *results) {
  double logSum = log(totals->sum), maximum = row->base + totals->maximum;
  double shift = fmax(logSum - lowestLogSum, skewedLogSum(row, totals->maximum, 1) - logSum);
  // The logarithm is of a sum that lazy rescaling may have let grow; then the maximum is added.
  double lastPlace = unitInLastPlace(ATTN_F32, fabs(maximum) + fabs(logSum) + 8);
  double bound = fmin(SAFETY_FACTOR * (shift + summingError(row->count) + lastPlace), FLT_MAX);
  storeElement(ATTN_F32, results->lseBound.data, bound);
  *results->lseSquares += bound * bound;
}

static void allow(const SoftmaxRow *row, const Totals *totals, const RowResults *results) {
  // Empty rows and NaN rows are exact.
  if (row->isUnspecified || row->count == 0 || isnan(totals->sum)) {
    fillTensor(&results->outBounds, row->isUnspecified ? INFINITY : 0);
    if (results->lseBound.data)
      fillTensor(&results->lseBound, row->isUnspecified ? INFINITY : 0);
    return;
  }
  double lowestLogSum = skewedLogSum(row, totals->maximum, -1);
  allowOut(row, totals, lowestLogSum, results);
  if (results->lseBound.data)
    allowLse(row, totals, lowestLogSum, results);
}

void finishRow(const SoftmaxRow *row, const RowResults *results) {
  Totals totals = addUp(row);
  bool isPartial = results->sum.data != NULL;
  for (int64_t c = 0; c < row->width; ++c)
    storeAt(&results->out, &c, totals.mean[c] * (isPartial ? totals.sum : 1));
  if (isPartial)
    fillTensor(&results->sum, totals.sum);
  if (results->lse.data)
    fillTensor(&results->lse, row->base + totals.maximum + (isPartial ? 0 : log(totals.sum)));
  if (results->outBounds.data)
    allow(row, &totals, results);
}

Tensor lastDimensionAt(const Tensor *tensor, const int64_t *index) {
  if (!tensor->data)
    return (Tensor){0};
  return (Tensor){.element = tensor->element,
                  .rank = 1,
                  .shape = {tensor->shape[tensor->rank - 1]},
                  .strides = {1},
                  .data = elementAt(tensor, index)};
}
