// From a block's dot products to its scores: scale, softcap, bias, the score region and masks.
#ifndef ATTN_TRANSFORMS_BLOCKWISE_SCORES_H
#define ATTN_TRANSFORMS_BLOCKWISE_SCORES_H

#include "Transforms/Blockwise/WorkItem.h"

/// Which of geometry's limits may fall inside a block.
typedef enum Edges { NO_EDGES, TRAILING_EDGE, BOTH_EDGES } Edges;

typedef struct Scoring {
  const Problem *problem;
  const Tiling *tiling;
  const WorkItem *item;
  /// What the dot products are multiplied by; null if the softmax folds the scale in.
  MlirValue factor;
} Scoring;

/// Whether the scores are the dot products times a positive constant, apart from hidden ones.
bool hasBareScores(const Problem *problem);

Scoring beginScoring(Builder *b, const Problem *problem, const Tiling *tiling,
                     const WorkItem *item);
MlirValue scoreBlock(Builder *b, const Scoring *scoring, MlirValue dots, MlirValue firstKey,
                     Edges edges);

#endif
