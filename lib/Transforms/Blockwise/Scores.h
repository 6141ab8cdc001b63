// From a block's dot products to its scores: scale, softcap, bias, the score region and masks.
#ifndef ATTN_TRANSFORMS_BLOCKWISE_SCORES_H
#define ATTN_TRANSFORMS_BLOCKWISE_SCORES_H

#include "Ir/Map.h"
#include "Transforms/Blockwise/Sequence.h"
#include "Transforms/Dropout.h"

typedef struct Scoring {
  const Problem *problem;
  MlirValue batch, head;
  Coordinates origin;
  DropoutKey dropout; ///< Null if nothing is dropped.
  /// What the dot products are multiplied by; null if the softmax folds the scale in. It has no
  /// factors that are for each token.
  MlirValue factor;
} Scoring;

/// Whether the scores are the dot products times a positive constant, apart from hidden ones.
bool hasBareScores(const Problem *problem);
Scoring beginScoring(Builder *b, const Problem *problem, const Sequence *sequence, MlirValue head,
                     MlirValue kvHead);

/// Where a block's scores are. Queries are its rows and keys its columns, or the other way round.
typedef struct ScorePlace {
  MlirValue position, diagonal, key; ///< Each within the mask and the bias.
  MlirValue isWithin;    ///< Where geometry lets a query see a key; null for everywhere.
  bool isWhole, isMixed; ///< The list of blocks says so.
  /// A position, and a key, that is in the same block of the map as all these; or null.
  MlirValue anyPosition, anyKey;
} ScorePlace;

typedef struct Scores {
  MlirValue value;     ///< -inf where hidden.
  MlirValue isVisible; ///< Null for everywhere.
  MlirValue isKept;    ///< By dropout. Null for everywhere.
  // What a gradient needs of the way there:
  MlirValue tanh; ///< Of the soft cap.
  Map region;     ///< The tile for each value of the score region.
} Scores;

/// By geometry, `mask`, `visible` and `blocks`. Null for everywhere.
MlirValue findVisibleScores(Builder *b, const Scoring *scoring, ScorePlace place);
MlirValue loadBias(Builder *b, const Scoring *scoring, ScorePlace place);
Scores scoreBlock(Builder *b, const Scoring *scoring, MlirValue dots, ScorePlace place);
/// The score region alone. `region` gets the tile for each of its values.
MlirValue applyScoreRegion(Builder *b, const Scoring *scoring, MlirValue scores, ScorePlace place,
                           Map *region);

#endif
