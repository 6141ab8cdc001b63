#include "Tensor/Compare.h"

#include "Support/Error.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/// The thresholds of a type, in its epsilons (the unit in the last place at 1). The absolute one
/// is also multiplied by the largest expected magnitude. It allows one epsilon for the weights and
/// one for the last place, doubled for the ops that follow. In f32 the sums and the scores err more
/// than the weights do, so all three are 64 times as many.
static double defaultThreshold(ElementType precision, Metric metric) {
  static const double narrow[METRIC_COUNT] = {0.5, 4, 16}, wide[METRIC_COUNT] = {32, 256, 1024};
  if (!isFloatElement(precision))
    return 0;
  if (elementBytes(precision) < 4)
    return narrow[metric] * unitInLastPlace(precision, 1);
  return wide[metric] * unitInLastPlace(ATTN_F32, 1);
}

/// Walks over the elements that are compared.
typedef struct Cursor {
  const Tensor *got, *expected, *bounds, *rows;
  bool hasStarted;
  int64_t index[ATTN_MAX_RANK];
  double value, wanted, bound;
} Cursor;

static bool advance(Cursor *at) {
  const Tensor *expected = at->expected;
  do {
    bool more = at->hasStarted ? nextIndex(expected->rank, expected->shape, at->index)
                               : elementCount(expected) > 0;
    at->hasStarted = true;
    if (!more)
      return false;
    if (at->rows && !loadAt(at->rows, at->index)) {
      at->index[at->rows->rank] = expected->shape[at->rows->rank] - 1;
      at->bound = INFINITY;
    } else {
      at->bound = at->bounds ? loadAt(at->bounds, at->index) : 0;
    }
  } while (at->bound == INFINITY);
  at->value = loadAt(at->got, at->index);
  at->wanted = loadAt(expected, at->index);
  return true;
}

/// Like infinities agree, and so do NaNs. Any other pair that is not finite is infinitely wrong.
static double errorAt(const Cursor *at) {
  if (at->value == at->wanted || (isnan(at->value) && isnan(at->wanted)))
    return 0;
  return isfinite(at->value) && isfinite(at->wanted) ? fabs(at->value - at->wanted) : INFINITY;
}

typedef struct Magnitudes {
  int64_t count;
  double largest;         ///< Of the finite values on both sides.
  double largestExpected; ///< Of the finite expected values.
  double typical;         ///< Their root mean square.
} Magnitudes;

static Magnitudes measure(Cursor at) {
  Magnitudes sizes = {0};
  double squares = 0, finite = 0;
  for (; advance(&at); ++sizes.count) {
    if (isfinite(at.value))
      sizes.largest = fmax(sizes.largest, fabs(at.value));
    if (isfinite(at.wanted)) {
      sizes.largestExpected = fmax(sizes.largestExpected, fabs(at.wanted));
      squares += at.wanted * at.wanted;
      ++finite;
    }
  }
  sizes.largest = fmax(sizes.largest, sizes.largestExpected);
  sizes.typical = finite > 0 ? sqrt(squares / finite) : 0;
  return sizes;
}

/// A quotient in which no error is no error, whatever it is measured against.
static double relativeTo(double error, double size) { return error == 0 ? 0 : error / size; }

static double rmsOf(double squares, const Magnitudes *sizes) {
  return relativeTo(sqrt(squares), sizes->largest * sqrt((double)sizes->count));
}

static void blame(Comparison *result, const Cursor *at) {
  for (int d = 0; d < result->rank; ++d)
    result->badIndex[d] = at->index[d];
  result->badValue = at->value;
  result->badExpected = at->wanted;
}

/// Judges the absolute and relative errors, and returns the sum of the squared errors.
static double judgeElements(Cursor at, const double *limits, const bool *isGiven,
                            const Magnitudes *sizes, Comparison *result) {
  double squares = 0, *errors = result->errors;
  bool *passes = result->passes;
  passes[METRIC_ABSOLUTE] = passes[METRIC_RELATIVE] = true;
  while (advance(&at)) {
    double error = errorAt(&at);
    if (error == 0)
      continue;
    // Near 0 an output is a difference of larger terms, and its own size says nothing.
    double relative =
        error == INFINITY ? error : relativeTo(error, fmax(fabs(at.wanted), sizes->typical));
    bool isAllowed = at.bounds && error <= at.bound;
    bool absoluteHolds =
        at.bounds && !isGiven[METRIC_ABSOLUTE] ? isAllowed : error <= limits[METRIC_ABSOLUTE];
    bool relativeHolds =
        relative <= limits[METRIC_RELATIVE] || (isAllowed && !isGiven[METRIC_RELATIVE]);
    absoluteHolds &= error < INFINITY;
    relativeHolds &= error < INFINITY;
    if (passes[METRIC_ABSOLUTE] && passes[METRIC_RELATIVE] &&
        (!absoluteHolds || !relativeHolds || error > errors[METRIC_ABSOLUTE]))
      blame(result, &at);
    passes[METRIC_ABSOLUTE] &= absoluteHolds;
    passes[METRIC_RELATIVE] &= relativeHolds;
    errors[METRIC_ABSOLUTE] = fmax(errors[METRIC_ABSOLUTE], error);
    errors[METRIC_RELATIVE] = fmax(errors[METRIC_RELATIVE], relative);
    squares += error * error;
  }
  return squares;
}

bool compareTensors(const Tensor *got, const Tensor *expected, const Thresholds *thresholds,
                    Comparison *comparison, AttnError *error) {
  const Allowance *allowance = thresholds->allowance;
  Cursor start = {.got = got, .expected = expected};
  start.bounds = allowance && allowance->bounds.data ? &allowance->bounds : NULL;
  start.rows = start.bounds ? allowance->rows : NULL;
  if (!shapeMatches(got, expected->rank, expected->shape) ||
      (start.bounds && !shapeMatches(start.bounds, got->rank, got->shape)))
    return fail(error, "the result has shape %s, but the reference has shape %s",
                shapeText(got->rank, got->shape).text,
                shapeText(expected->rank, expected->shape).text);

  Magnitudes sizes = measure(start);
  ElementType precision =
      isFloatElement(expected->element) ? thresholds->precision : expected->element;
  double limits[METRIC_COUNT];
  for (int metric = 0; metric < METRIC_COUNT; ++metric)
    limits[metric] = defaultThreshold(precision, (Metric)metric);
  limits[METRIC_ABSOLUTE] *= sizes.largestExpected;
  if (start.bounds)
    limits[METRIC_RMS] = rmsOf(allowance->squares, &sizes);
  for (int metric = 0; metric < METRIC_COUNT; ++metric)
    if (thresholds->isGiven[metric])
      limits[metric] = thresholds->given[metric];

  Comparison result = {.rmsLimit = limits[METRIC_RMS],
                       .compared = sizes.count,
                       .skipped = elementCount(expected) - sizes.count,
                       .rank = expected->rank};
  double squares = judgeElements(start, limits, thresholds->isGiven, &sizes, &result);
  result.errors[METRIC_RMS] = rmsOf(squares, &sizes);
  result.passes[METRIC_RMS] = squares < INFINITY && result.errors[METRIC_RMS] <= result.rmsLimit;
  result.passed =
      result.passes[METRIC_RMS] && result.passes[METRIC_ABSOLUTE] && result.passes[METRIC_RELATIVE];
  *comparison = result;
  return true;
}

ComparisonText comparisonText(const Comparison *comparison) {
  const bool *passes = comparison->passes;
  const double *errors = comparison->errors;
  ComparisonText result;
  char *text = result.text;
  size_t room = sizeof result.text;
  size_t used = (size_t)snprintf(
      text, room, "[%d %d %d] rms %.3g (limit %.3g), max abs %.3g, max rel %.3g",
      passes[METRIC_RMS], passes[METRIC_ABSOLUTE], passes[METRIC_RELATIVE], errors[METRIC_RMS],
      comparison->rmsLimit, errors[METRIC_ABSOLUTE], errors[METRIC_RELATIVE]);
  if (comparison->skipped > 0)
    used += (size_t)snprintf(text + used, room - used, ", over %" PRId64 " of %" PRId64 " elements",
                             comparison->compared, comparison->compared + comparison->skipped);
  if (!comparison->passed)
    (void)snprintf(text + used, room - used, "\nfirst bad index %s: got %.9g, expected %.9g",
                   shapeText(comparison->rank, comparison->badIndex).text, comparison->badValue,
                   comparison->badExpected);
  return result;
}
