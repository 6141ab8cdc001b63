#include "Reference/Tally.h"

#include "Reference/WeightedMean.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { ARRAYS = 7 };

bool allocateTally(Tally *tally, int64_t count, bool wantsErrors) {
  double *all = calloc((size_t)count * (wantsErrors ? ARRAYS : 1) + 1, sizeof(double));
  *tally = (Tally){.count = count, .sums = all};
  double **others[ARRAYS - 1] = {&tally->worst,   &tally->squares,  &tally->grown,
                                 &tally->shifted, &tally->repeated, &tally->lastFactors};
  for (int i = 0; all && wantsErrors && i < ARRAYS - 1; i++)
    *others[i] = all + (i + 1) * count;
  return all != NULL;
}

void clearTally(const Tally *tally) {
  memset(tally->sums, 0, sizeof(double) * (size_t)tally->count * (tally->worst ? ARRAYS : 1));
}

void freeTally(Tally *tally) {
  free(tally->sums);
  *tally = (Tally){0};
}

static void addErrors(double *restrict worst, double *restrict squares, double factor,
                      const double *restrict features, int64_t count) {
  for (int64_t c = 0; c < count; ++c) {
    double error = fabs(factor * features[c]);
    worst[c] += error;
    squares[c] += error * error;
  }
}

void addMultiple(const Tally *tally, int64_t first, int64_t count, Factor factor,
                 const double *features) {
  addWeighted(tally->sums + first, features, factor.value, count);
  if (!tally->worst)
    return;
  addErrors(tally->worst + first, tally->squares + first, factor.error, features, count);
  double growth = copysign(factor.error - fabs(factor.shift), factor.value);
  addWeighted(tally->grown + first, features, growth, count);
  addWeighted(tally->shifted + first, features, factor.shift, count);
  if (count == 1 || factor.value == 0)
    return;
  double *last = &tally->lastFactors[first + (factor.value < 0)];
  if (*last == factor.value)
    addWeighted(tally->repeated + first, features, fabs(growth), count);
  *last = factor.value;
}

void addLosses(const Tally *tally, int64_t first, int64_t count, double factor,
               const double *losses) {
  if (!tally->worst)
    return;
  addErrors(tally->worst + first, tally->squares + first, factor, losses, count);
  addWeighted(tally->shifted + first, losses, factor, count);
}

void leaveUnspecified(const Tally *tally, int64_t first, int64_t count) {
  for (int64_t c = 0; tally->worst && c < count; ++c)
    tally->worst[first + c] = INFINITY;
}

static double allow(const Tally *tally, int64_t n, double scale, const TallyResults *results) {
  ElementType type = results->values.element;
  double size = fabs(scale * tally->sums[n]), factor = SAFETY_FACTOR * fabs(scale);
  double bound = factor * tally->worst[n];
  if (isnan(size) && results->isNanDue)
    return 0;
  if (!isfinite(roundToElement(type, size + bound)))
    return INFINITY;
  // With no term, or only terms of 0, it is exactly 0.
  if (size + bound == 0)
    return 0;
  double together = fmax(fabs(tally->grown[n]), fabs(tally->repeated[n]));
  double likely = factor * (sqrt(tally->squares[n]) + together + fabs(tally->shifted[n]));
  double lastPlace = fmax(unitInLastPlace(type, size + bound), FLT_MIN);
  *results->squares += pow(fmin(bound, likely) + lastPlace, 2);
  return fmin(bound + lastPlace, FLT_MAX);
}

void storeTally(const Tally *tally, int64_t first, double scale, const TallyResults *results) {
  for (int64_t c = 0; c < results->values.shape[0]; ++c) {
    storeAt(&results->values, &c, scale * tally->sums[first + c]);
    if (results->bounds.data)
      storeAt(&results->bounds, &c, allow(tally, first + c, scale, results));
  }
}
