// Decides whether a result is right: the comparison behind `--verify`.
#ifndef ATTN_TENSOR_COMPARE_H
#define ATTN_TENSOR_COMPARE_H

#include "Tensor/Tensor.h"

/// What rounding may do to one result on its actual data. The reference derives it.
typedef struct Allowance {
  /// The most that each element may be off, in f32. Infinite where the element is unspecified or
  /// was not computed: those are not compared.
  Tensor bounds;
  /// Optional: an i1 for each row. Those that are false have no bounds, and are not compared.
  const Tensor *rows;
  /// The most that the squares of all errors may add up to.
  double squares;
} Allowance;

typedef enum Metric { METRIC_RMS, METRIC_ABSOLUTE, METRIC_RELATIVE, METRIC_COUNT } Metric;

/// Zero-initialised but for `precision`, it gives the documented defaults.
typedef struct Thresholds {
  /// The narrowest float type that the result went through. Used where there is no allowance.
  ElementType precision;
  const Allowance *allowance; ///< May be null.
  /// The user's `--rms`, `--atol` and `--rtol`. Each replaces its default outright.
  bool isGiven[METRIC_COUNT];
  double given[METRIC_COUNT];
} Thresholds;

typedef struct Comparison {
  bool passed;
  bool passes[METRIC_COUNT];
  double errors[METRIC_COUNT];
  double rmsLimit;
  int64_t compared, skipped; ///< Elements.

  /// On failure, the first element that is out of bounds; if only the RMS is, the worst one.
  int rank;
  int64_t badIndex[ATTN_MAX_RANK];
  double badValue, badExpected;
} Comparison;

/// Returns false only if the shapes differ; the verdict is `comparison->passed`.
bool compareTensors(const Tensor *got, const Tensor *expected, const Thresholds *thresholds,
                    Comparison *comparison, AttnError *error);

/// "[1 1 1] rms 1.2e-05, max abs 0.00024, max rel 0.00093", and on failure a second line with the
/// first bad index. No newline ends it.
typedef struct ComparisonText {
  char text[640];
} ComparisonText;
ComparisonText comparisonText(const Comparison *comparison);

#endif
