// The elements of a gradient while their terms are added, and how far rounding may move them.
#ifndef ATTN_REFERENCE_TALLY_H
#define ATTN_REFERENCE_TALLY_H

#include "Tensor/Tensor.h"

/// Each array has a number for each element. All but `sums` are null if no errors are wanted.
typedef struct Tally {
  int64_t count;
  double *sums;
  double *worst, *squares; ///< Of the terms' errors. An infinite `worst` means unspecified.
  /// Errors that are not independent: if all terms grow, and if all factors move one way.
  double *grown, *shifted;
  /// Equal factors round alike. Equal keys under dropout give two such, of opposite signs, which
  /// may round the same way: their errors then add up although their terms cancel.
  double *repeated;
  double *lastFactors; ///< At a row's first two elements: its last positive and negative one.
} Tally;

/// What a row of features is multiplied by.
typedef struct Factor {
  double value, error;
  double shift; ///< The part of `error` that the other terms' factors may have too.
} Factor;

bool allocateTally(Tally *tally, int64_t count, bool wantsErrors);
void clearTally(const Tally *tally);
void freeTally(Tally *tally);

/// These work on `count` elements from `first`.
void addMultiple(const Tally *tally, int64_t first, int64_t count, Factor factor,
                 const double *features);
/// The device's features are off by `losses`.
void addLosses(const Tally *tally, int64_t first, int64_t count, double factor,
               const double *losses);
void leaveUnspecified(const Tally *tally, int64_t first, int64_t count);

/// Where elements go: views of rank 1.
typedef struct TallyResults {
  Tensor values, bounds; ///< `bounds` may have no data.
  double *squares;       ///< Added to, where there are bounds.
  bool isNanDue;         ///< A sum that is NaN must be so on the device, though others need not.
} TallyResults;

void storeTally(const Tally *tally, int64_t first, double scale, const TallyResults *results);

#endif
