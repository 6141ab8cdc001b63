// One row of attention: which keys it sees, and their scores.
#ifndef ATTN_REFERENCE_ROW_H
#define ATTN_REFERENCE_ROW_H

#include "Reference/Operands.h"
#include "Reference/Score.h"
#include "Reference/WeightedMean.h"

#define SMALLEST_NORMAL_F16 0x1p-14
/// The relative error of a function that hardware approximates.
#define APPROXIMATION (4 * F32_ROUNDING)

/// One thread's memory. It keeps the live keys and values of the KV head last used, in f64.
typedef struct RowEvaluator {
  const Operands *operands;
  const ScoreProgram *score, *visible; ///< Null without the region.
  bool wantsErrors, flushesHalfSubnormals, truncatesSums;

  Origin origin; ///< Of the row last gathered.
  bool isLoaded;
  int64_t batch, kvHead, capacity;
  double *keys, *values;
  double flushed[3]; ///< Of q, k and v as last loaded: smaller elements may count as 0.
  Term *terms;
  Register *registers, *visibleRegisters;
  bool isColumnUnspecified[MAX_HEAD_SIZE];
  double query[MAX_HEAD_SIZE], scratch[3 * MAX_HEAD_SIZE];
} RowEvaluator;

/// These fail only when memory runs out. Rows past the sequence's length are empty.
bool loadKvHead(RowEvaluator *evaluator, const Sequence *sequence, int64_t kvHead);
bool gatherRow(RowEvaluator *evaluator, const Sequence *sequence, int64_t head, int64_t i,
               SoftmaxRow *row);
void freeRowEvaluator(RowEvaluator *evaluator);

/// By `mask`, `visible` and `blocks`, for a key that geometry does not hide.
bool isKeyVisible(const RowEvaluator *evaluator, const ScorePosition *at);
double loadPerScore(const Operands *operands, Role role, const ScorePosition *at);

/// Softcap, bias and the score function. `skew` is the relative error to give each approximation.
double modifyScore(const RowEvaluator *evaluator, const ScorePosition *at, double score,
                   double skew);

void loadScaledRow(const Tensor *row, double scale, double *features);

typedef struct Dot {
  double sum, magnitude; ///< Of the terms, and of their absolute values.
  double largest;        ///< Of those.
} Dot;

Dot dotProduct(const double *a, const double *b, int64_t count);
double dotError(const RowEvaluator *evaluator, Dot dot, int64_t count);
/// The relative error that rounding towards zero adds to a sum: errors of one sign do not cancel.
double truncationError(const RowEvaluator *evaluator, int64_t count);
/// How much of a dot product the device loses if it takes elements below these sizes as 0.
double flushedMagnitude(const double *a, double aFlushed, const double *b, double bFlushed,
                        int64_t count);

#endif
