#include "Transforms/Blockwise/Scores.h"

#include "Transforms/Blockwise/ScoreRegion.h"

#include <float.h>
#include <math.h>

bool hasBareScores(const Problem *problem) {
  // Well inside f32's range, so that neither the scale nor its reciprocal overflows.
  bool isOrdinaryScale = problem->scale > 1e-18 && problem->scale < 1e18;
  return isOrdinaryScale && !isPresent(problem->bias) && !problem->score.ptr &&
         problem->softcap == 0 && !isPresent(problem->qScale) && !isPresent(problem->kScale);
}

Scoring beginScoring(Builder *b, const Problem *problem, const Tiling *tiling,
                     const WorkItem *item) {
  Scoring scoring = {.problem = problem, .tiling = tiling, .item = item};
  if (hasBareScores(problem))
    return scoring;
  // Under a tiny cap the quotient overflows, and would turn a dot product of 0 into NaN.
  double factor = problem->scale / (problem->softcap > 0 ? problem->softcap : 1);
  scoring.factor = constF32(b, copysign(fmin(fabs(factor), FLT_MAX), factor));
  if (isPresent(problem->qScale))
    scoring.factor =
        mulf(b, scoring.factor,
             loadPerSequence(b, &item->sequence, problem->qScale, VALUES(item->rows.head)));
  if (isPresent(problem->kScale))
    scoring.factor =
        mulf(b, scoring.factor,
             loadPerSequence(b, &item->sequence, problem->kScale, VALUES(item->kvHead)));
  return scoring;
}

/// Loads a block of a mask or a bias. Rank-3 problems have no head dimension.
static MlirValue loadPerScore(Builder *b, const Scoring *scoring, MlirValue table, MlirValue keys) {
  const WorkItem *item = scoring->item;
  MlirValue head = scoring->problem->queryDims.head >= 0 ? item->rows.head : NO_VALUE;
  Values indices =
      joinValues(b, VALUES(item->sequence.batch, head), VALUES(item->rows.position, keys));
  return loadTile(b, table, broadcastIndices(b, table, indices), NO_VALUES);
}

/// Whether every block lies inside the mask and the bias, even where it passes the last key.
static bool blocksStayInside(const Scoring *scoring) {
  const Problem *problem = scoring->problem;
  return problem->nCtxKv != DYNAMIC && problem->nCtxKv % scoring->tiling->keys == 0 &&
         !isPresent(problem->kvStarts) && reachLeft(problem) < 0;
}

static MlirValue withinEdges(Builder *b, const Scoring *scoring, MlirValue keys, Edges edges) {
  const Problem *problem = scoring->problem;
  const WorkItem *item = scoring->item;
  if (edges == NO_EDGES)
    return NO_VALUE;
  MlirValue end = item->keys.end;
  if (reachRight(problem) >= 0)
    end = minsi(b, addBy(b, item->rows.diagonal, reachRight(problem) + 1), end);
  MlirValue within = cmpi(b, INT_LT, keys, end);
  if (edges == TRAILING_EDGE)
    return within;
  MlirValue begin = addBy(b, item->rows.diagonal, -reachLeft(problem));
  return andi(b, within, cmpi(b, INT_GE, keys, begin));
}

static MlirValue scaleAndBias(Builder *b, const Scoring *scoring, MlirValue dots, MlirValue keys) {
  const Problem *problem = scoring->problem;
  MlirValue factor = scoring->factor;
  if (!isPresent(factor))
    return dots;
  if (problem->softcap > 0) {
    dots = build(b, "math.tanh", typeOf(dots), VALUES(mulf(b, dots, factor)));
    factor = constF32(b, problem->softcap);
  }
  if (!isPresent(problem->bias))
    return mulf(b, dots, factor);
  MlirValue bias = castFloat(b, loadPerScore(b, scoring, problem->bias, keys), f32Type(b));
  return mulAdd(b, dots, factor, bias);
}

MlirValue scoreBlock(Builder *b, const Scoring *scoring, MlirValue dots, MlirValue firstKey,
                     Edges edges) {
  const Problem *problem = scoring->problem;
  const WorkItem *item = scoring->item;
  MlirValue keys = addi(b, columnNumbers(b, scoring->tiling->keys), firstKey);
  MlirValue heldKeys = keys;
  if (edges != NO_EDGES && !blocksStayInside(scoring))
    heldKeys = minsi(b, keys, addBy(b, item->keys.end, -1));

  MlirValue scores = scaleAndBias(b, scoring, dots, heldKeys);
  if (problem->score.ptr)
    scores = inlineScoreRegion(b, problem->score,
                               VALUES(scores, item->sequence.batch, item->rows.head,
                                      item->rows.position, heldKeys, item->rows.diagonal));
  MlirValue isVisible = withinEdges(b, scoring, keys, edges);
  if (isPresent(problem->mask))
    isVisible = both(b, isVisible, loadPerScore(b, scoring, problem->mask, heldKeys));
  if (!isPresent(isVisible))
    return scores;
  return choose(b, isVisible, scores, constFloat(b, typeOf(scores), -INFINITY));
}
