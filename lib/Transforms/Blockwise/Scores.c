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

static DropoutKey loadDropoutKey(Builder *b, const Scoring *scoring) {
  MlirValue seed[SEED_WORD_COUNT];
  for (int i = 0; i < SEED_WORD_COUNT; i++)
    seed[i] = loadTile(b, scoring->problem->seed, VALUES(constI32(b, i)), NO_VALUES);
  MlirValue batch = addi(b, scoring->batch, scoring->origin.b);
  return buildDropoutKey(b, (Values){seed, SEED_WORD_COUNT}, batch,
                         addi(b, scoring->head, scoring->origin.h));
}

Scoring beginScoring(Builder *b, const Problem *problem, const Sequence *sequence, MlirValue head,
                     MlirValue kvHead) {
  Scoring scoring = {problem, sequence->batch, head, .origin = sequence->origin};
  if (dropoutRate(problem).threshold)
    scoring.dropout = loadDropoutKey(b, &scoring);
  if (hasBareScores(problem))
    return scoring;
  // Under a tiny cap the quotient overflows, and would turn a dot product of 0 into NaN.
  double factor = problem->scale / (problem->softcap > 0 ? problem->softcap : 1);
  scoring.factor = constF32(b, copysign(fmin(fabs(factor), FLT_MAX), factor));
  if (isPresent(problem->qScale) && !isPerToken(problem->qScale))
    scoring.factor =
        mulf(b, scoring.factor, loadPerSequence(b, sequence, problem->qScale, VALUES(head)));
  if (isPresent(problem->kScale) && !isPerToken(problem->kScale))
    scoring.factor =
        mulf(b, scoring.factor, loadPerSequence(b, sequence, problem->kScale, VALUES(kvHead)));
  return scoring;
}

/// Loads a block of a mask or a bias. Rank-3 problems have no head dimension.
static MlirValue loadPerScore(Builder *b, const Scoring *scoring, MlirValue table,
                              ScorePlace place) {
  MlirValue head = hasHeads(scoring->problem) ? scoring->head : NO_VALUE;
  Values indices = joinValues(b, VALUES(scoring->batch, head), VALUES(place.position, place.key));
  return loadTile(b, table, broadcastIndices(b, table, indices), NO_VALUES);
}

MlirValue loadBias(Builder *b, const Scoring *scoring, ScorePlace place) {
  return castFloat(b, loadPerScore(b, scoring, scoring->problem->bias, place), f32Type(b));
}

static Scores scaleAndBias(Builder *b, const Scoring *scoring, MlirValue dots, ScorePlace place) {
  const Problem *problem = scoring->problem;
  Scores scores = {dots, .region = {.arena = b->arena}};
  MlirValue factor = scoring->factor;
  if (problem->softcap > 0) {
    dots = scores.tanh = build(b, "math.tanh", typeOf(dots), VALUES(mulf(b, dots, factor)));
    factor = constF32(b, problem->softcap);
  }
  if (isPresent(problem->bias) && !(place.isWhole && problem->hasOwnMap))
    scores.value = mulAdd(b, dots, factor, loadBias(b, scoring, place));
  else if (isPresent(factor))
    scores.value = mulf(b, dots, factor);
  return scores;
}

/// Where scores lie in the larger problem that `origin` speaks of.
static ScorePlace inWhole(Builder *b, const Scoring *scoring, ScorePlace place) {
  place.position = addi(b, place.position, scoring->origin.i);
  place.key = addi(b, place.key, scoring->origin.j);
  place.diagonal = addi(b, place.diagonal, scoring->origin.j);
  return place;
}

/// The arguments that both regions have.
static Values positionsOf(Builder *b, const Scoring *scoring, ScorePlace place) {
  MlirValue batch = addi(b, scoring->batch, scoring->origin.b);
  MlirValue head = addi(b, scoring->head, scoring->origin.h);
  place = inWhole(b, scoring, place);
  return joinValues(b, VALUES(batch, head), VALUES(place.position, place.key, place.diagonal));
}

MlirValue applyScoreRegion(Builder *b, const Scoring *scoring, MlirValue scores, ScorePlace place,
                           Map *region) {
  Values arguments = joinValues(b, VALUES(scores), positionsOf(b, scoring, place));
  return broadcastTo(b, inlineScoreRegion(b, scoring->problem->score, arguments, region),
                     typeOf(scores));
}

/// A tile may reach over several of a given map's blocks, each of which has the last word.
static MlirValue obeyMap(Builder *b, const Scoring *scoring, ScorePlace place,
                         MlirValue isVisible) {
  const Problem *problem = scoring->problem;
  place.position = divBy(b, isPresent(place.anyPosition) ? place.anyPosition : place.position,
                         problem->blockRows);
  place.key = divBy(b, isPresent(place.anyKey) ? place.anyKey : place.key, problem->blockKeys);
  MlirValue kind = castInt(b, loadPerScore(b, scoring, problem->blocks, place), intType(b, 32));
  MlirValue isListed = cmpi(b, INT_GT, kind, constI32(b, BLOCK_HIDDEN));
  if (!isPresent(isVisible))
    return isListed;
  MlirValue isWhole = cmpi(b, INT_GT, kind, constI32(b, BLOCK_MIXED));
  return ori(b, isWhole, andi(b, isListed, isVisible));
}

static bool isSameForHeads(const Scoring *scoring) {
  return rankOf(scoring->head) == 0 ||
         dimensionCounting(scoring->problem, CLAUSE_BLOCKS, N_HEAD) < 0;
}

MlirValue findVisibleScores(Builder *b, const Scoring *scoring, ScorePlace place) {
  const Problem *problem = scoring->problem;
  if (place.isWhole)
    return place.isWithin;
  MlirValue isVisible =
      isPresent(problem->mask) ? loadPerScore(b, scoring, problem->mask, place) : NO_VALUE;
  if (problem->visible.ptr)
    isVisible = both(b, isVisible,
                     inlineScoreRegion(b, problem->visible, positionsOf(b, scoring, place),
                                       &(Map){.arena = b->arena}));
  // The list of mixed blocks has asked the map already, if one of its blocks covers the tile.
  bool isSettled = place.isMixed && isPresent(place.anyPosition) && isPresent(place.anyKey) &&
                   isSameForHeads(scoring);
  if (isPresent(problem->blocks) && !problem->hasOwnMap && !isSettled)
    isVisible = obeyMap(b, scoring, place, isVisible);
  return both(b, place.isWithin, isVisible);
}

Scores scoreBlock(Builder *b, const Scoring *scoring, MlirValue dots, ScorePlace place) {
  const Problem *problem = scoring->problem;
  Scores scores = scaleAndBias(b, scoring, dots, place);
  if (problem->score.ptr)
    scores.value = applyScoreRegion(b, scoring, scores.value, place, &scores.region);
  if (isPresent(scoring->dropout.ofKeys)) {
    ScorePlace whole = inWhole(b, scoring, place);
    scores.isKept =
        buildIsKept(b, dropoutRate(problem), scoring->dropout, whole.position, whole.key);
  }
  scores.isVisible = findVisibleScores(b, scoring, place);
  if (isPresent(scores.isVisible))
    scores.value =
        choose(b, scores.isVisible, scores.value, constFloat(b, typeOf(dots), -INFINITY));
  return scores;
}
