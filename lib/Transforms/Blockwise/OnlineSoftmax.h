// The online softmax: the recurrence that every back end runs.
#ifndef ATTN_TRANSFORMS_BLOCKWISE_ONLINESOFTMAX_H
#define ATTN_TRANSFORMS_BLOCKWISE_ONLINESOFTMAX_H

#include "Analysis/Guards.h"
#include "Transforms/Blockwise/Tiles.h"

#define LOG2_E 1.4426950408889634
#define LN_2 0.6931471805599453

typedef struct SoftmaxRule {
  ExpForm form;
  /// Scores count as multiplied by this positive factor, which is folded into the exponent.
  double scale;
  /// Rescale only once a maximum has grown by 2^threshold in weight; with 0, on every block.
  int threshold;
  /// Weights are kept 2^log2WeightScale times too large, to use all of a narrow type's range.
  int log2WeightScale;
  /// 0 to round weights to nearest. Otherwise half a unit in the last place of their type: they are
  /// then computed `1 + truncationBias` times too large, and cut off. The worst error is the same.
  double truncationBias;
  Guards guards;
} SoftmaxRule;

/// What the key loops carry: the MxN output and Mx1 tiles, none of them normalised.
typedef struct Softmax {
  MlirValue max, sum, out;
  MlirValue limit; ///< With lazy rescaling, the lowest score that calls for it.
  /// Where each value has a factor, `out` counts in multiples of this. It starts at 0.
  MlirValue unit;
  // fp8's weights would vanish beside a larger one of an earlier block, however many they are. So
  // their scale follows the blocks down again, by one of these, which start at 0.
  MlirValue lift;    ///< The weights, `sum` and `out` are 2 to this integer too large.
  MlirValue topUnit; ///< The largest `unit` so far.
} Softmax;

typedef struct ValueBlock {
  MlirValue tile;
  bool isTransposed; ///< Its columns are the keys.
  MlirValue factors; ///< 1xN, or null.
} ValueBlock;

/// Sums over a row's keys of `exp(s - max)` and, once multiplied by `outFactor`, of that times v.
typedef struct Totals {
  MlirValue max, sum, out, outFactor;
  MlirValue isEmpty; ///< Null without the guard.
} Totals;

/// The caller passes `out` through `unlessEmpty`, after any rounding.
typedef struct Normalised {
  MlirValue out, lse;
} Normalised;

/// A mean of numbers that `out` holds may pass its largest, since the weights are rounded and their
/// sum is not. With these two types, `normalise` takes that excess back. Both may be null.
typedef struct Rounding {
  MlirType weights, out;
} Rounding;

/// With no keys at all nothing is masked, so there is no guard: a sum that starts at 1 gives the
/// output 0 / 1 and the LSE -inf + ln 1. `hasKeys` is an i1, or null for true.
Softmax beginSoftmax(Builder *b, Guards guards, MlirType outType, MlirValue hasKeys);
/// The parts that are present, for a loop or a branch to carry; and a state like `like` from them.
Values carriedValues(const Builder *b, Softmax state);
Softmax softmaxFromCarried(Softmax like, const MlirValue *parts);
/// Folds one block into the state. The tile may be null, to keep only the statistics. A weight
/// reaches the output only where `isKept`, which may be null too.
Softmax softmaxStep(Builder *b, const SoftmaxRule *rule, Softmax old, MlirValue scores,
                    MlirValue isKept, ValueBlock values);
/// To nearest; or, with a `truncationBias`, towards zero.
MlirValue roundWeights(Builder *b, double truncationBias, MlirValue weights, MlirType type);
Totals endSoftmax(Builder *b, const SoftmaxRule *rule, Softmax state);

/// Marks the ops that it builds as guards.
Builder guardBuilder(const Builder *b);
/// The guard's one compare. Rows that `isLive` excludes are empty too; it may be null.
MlirValue findEmptyRows(Builder *b, Guards guards, MlirValue sum, MlirValue isLive);
/// `value`, but `replacement` in empty rows.
MlirValue unlessEmpty(Builder *b, MlirValue isEmpty, double replacement, MlirValue value);
/// In f32, or null without `sinks`.
MlirValue loadSink(Builder *b, MlirValue sinks, MlirValue head);
/// Divides by the sum, to which `sink`, if present, adds one more logit.
Normalised normalise(Builder *b, Totals totals, MlirValue sink, Rounding rounding);

/// e^x
MlirValue expOf(Builder *b, MlirValue x);

#endif
