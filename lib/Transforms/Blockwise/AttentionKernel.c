// The attention kernel: load Q, fold in each visible block of K and V, store the result.
#include "Transforms/Blockwise/CacheBlocks.h"
#include "Transforms/Blockwise/Doubts.h"
#include "Transforms/Blockwise/Kernels.h"
#include "Transforms/Blockwise/WorkItem.h"
#include "Transforms/Quantize.h"

#include <math.h>

typedef struct Attention {
  const Problem *problem;
  const Tiling *tiling;
  const SoftmaxRule *rule;
  WorkItem item;
  Scoring scoring;
  MlirValue queries;
  MlirValue firstSlot; ///< Of the sequence, if splits are dealt.
  int firstColumn;     ///< Of the part of the values and the output that is in hand.
} Attention;

static MlirValue loadQueries(Builder *b, const Attention *a) {
  Features columns = features(b, a->problem->dHead, a->tiling->headWidth);
  MlirValue queries = loadRows(b, a->problem->q, a->problem->queryDims, placeOfRows(b, &a->item),
                               a->item.rows.isLive, columns);
  return castOperand(b, queries, a->tiling->operandType);
}

static Features columnsOfPart(Builder *b, const Attention *a) {
  Features columns = features(b, a->problem->dValue - a->firstColumn, a->tiling->valueWidth);
  columns.index = addBy(b, columns.index, a->firstColumn);
  return columns;
}

static MlirValue valuesOf(Builder *b, const Attention *a, MlirValue k, Block block) {
  const Problem *problem = a->problem;
  if (problem->isVectorized)
    return loadTransposedValues(b, &a->item, block);
  if (a->tiling->hasValuesInKeys)
    return sliceColumns(b, k, (int)problem->firstValue, a->tiling->valueWidth);
  Features columns = columnsOfPart(b, a);
  columns.index = addBy(b, columns.index, problem->firstValue);
  return loadKeyBlock(b, &a->item, problem->v, columns, block.first);
}

static Softmax foldBlock(Builder *b, const Attention *a, Softmax state, Block block) {
  const Problem *problem = a->problem;
  const Tiling *tiling = a->tiling;
  MlirValue k = loadKeyBlock(b, &a->item, problem->k,
                             features(b, problem->dHead, tiling->headWidth), block.first);
  ValueBlock v = {valuesOf(b, a, k, block), .isTransposed = problem->isVectorized};
  MlirValue keyFactors = loadKeyFactors(b, &a->item, CLAUSE_K, block.first);
  v.factors = loadKeyFactors(b, &a->item, CLAUSE_V, block.first);
  MlirValue zeros = constZero(b, tileType(f32Type(b), tiling->rows, tiling->keys));
  MlirValue dots = buildProduct(b, a->queries, k, true, zeros);
  if (isPresent(keyFactors))
    dots = mulf(b, dots, keyFactors);
  Scores scores = scoreBlock(b, &a->scoring, dots, placeOfScores(b, &a->item, block));
  return softmaxStep(b, a->rule, state, scores.value, scores.isKept, v);
}

static Softmax foldKeys(Builder *b, const Attention *a, Softmax state) {
  BlockLoops loops = {b, a->item.keys, .carried = carriedValues(b, state)};
  while (beginBlockLoop(&loops)) {
    Loop *loop = &loops.loop;
    state = softmaxFromCarried(state, loop->carried.items);
    state = foldBlock(&loop->body, a, state, loops.block);
    endBlockLoop(&loops, carriedValues(b, state));
  }
  return softmaxFromCarried(state, loops.carried.items);
}

static void storeOutputs(Builder *b, const Attention *a, MlirValue out, Values statistics) {
  const Problem *problem = a->problem;
  const Rows *rows = &a->item.rows;
  Features columns = columnsOfPart(b, a);
  Place place = placeOfRows(b, &a->item);
  place.split = problem->isPartial ? a->item.split : NO_VALUE;
  storeRows(b, out, problem->outputs[0], problem->queryDims, place, rows->isStored, columns);
  for (int i = 1; a->firstColumn == 0 && i < problem->outputCount && i <= statistics.count; i++)
    storeTile(b, statistics.items[i - 1], problem->outputs[i],
              indicesOf(b, problem->lseDims, place), VALUES(rows->isStored));
}

static Totals asPartial(Builder *b, Totals totals) {
  totals.out = unlessEmpty(b, totals.isEmpty, 0, mulf(b, totals.out, totals.outFactor));
  totals.max = unlessEmpty(b, totals.isEmpty, -INFINITY, totals.max);
  totals.sum = unlessEmpty(b, totals.isEmpty, 0, totals.sum);
  return totals;
}

static void storePartial(Builder *b, const Attention *a, Totals totals) {
  totals = asPartial(b, totals);
  storeOutputs(b, a, totals.out, VALUES(totals.max, totals.sum));
}

static void storeInWorkspace(Builder *b, const Attention *a, Totals totals, MlirValue workspace) {
  const Problem *problem = a->problem;
  const Rows *rows = &a->item.rows;
  totals = asPartial(b, totals);
  Features columns = columnsOfPart(b, a);
  Place place = placeOfRows(b, &a->item);
  place.split = a->item.split;
  Dimensions dims = problem->queryDims;
  if (isPresent(a->firstSlot)) {
    place.split = addi(b, place.split, a->firstSlot);
    place.position = rows->storedPosition;
    dims = slotDimensions();
  }
  storeRows(b, totals.out, workspace, dims, place, rows->isStored, columns);
  const MlirValue statistics[] = {[MAXIMUM_COLUMN] = totals.max, [SUM_COLUMN] = totals.sum};
  for (int i = 0; a->firstColumn == 0 && i < COUNT_OF(statistics); i++) {
    place.feature = constI32(b, problem->dValue + i);
    storeTile(b, statistics[i], workspace, indicesOf(b, dims, place), VALUES(rows->isStored));
  }
}

/// An f16 output is the only one that can overflow before the weighted sum does.
static Rounding roundingOf(const Attention *a) {
  MlirType out = elementTypeOf(a->problem->outputs[0]);
  bool isSmall = bitsOf(elementTypeOf(a->problem->v)) == 8 && !isPresent(a->problem->vScale) &&
                 !a->problem->dropout;
  return mlirTypeIsAF16(out) && !isSmall ? (Rounding){a->tiling->operandType, out} : (Rounding){0};
}

static Normalised asWhole(Builder *b, const Attention *a, Totals totals) {
  const Problem *problem = a->problem;
  MlirValue sink = loadSink(b, problem->sinks, a->item.rows.head);
  Normalised result = normalise(b, totals, sink, roundingOf(a));
  MlirValue out = castFloat(b, result.out, elementTypeOf(problem->outputs[0]));
  return (Normalised){unlessEmpty(b, totals.isEmpty, 0, out), result.lse};
}

static void storeWhole(Builder *b, const Attention *a, Normalised whole) {
  storeOutputs(b, a, whole.out, VALUES(whole.lse));
}

static void storeWholeOrPartial(Builder *b, const Attention *a, Totals totals,
                                MlirValue workspace) {
  // Its reduction may need a barrier, which a branch cannot hold.
  Normalised whole = asWhole(b, a, totals);
  Branch isSplit = beginIf(b, cmpi(b, INT_GT, a->item.splits, constI32(b, 1)), (Types){0});
  storeInWorkspace(&isSplit.then, a, totals, workspace);
  yield(&isSplit.then, NO_VALUES);
  storeWhole(&isSplit.otherwise, a, whole);
  yield(&isSplit.otherwise, NO_VALUES);
}

static void beginAttention(Builder *host, Attention *a, const LaunchSplits *atLaunch) {
  if (atLaunch && atLaunch->deal) {
    Hand hand;
    a->item = beginDealtWorkItem(host, atLaunch->deal, a->tiling, a->rule->guards, &hand);
    a->firstSlot = hand.firstSlot;
    nameKernel(&a->item.kernel, a->tiling->kind == DECODE_KERNEL ? "decode" : "dealt");
    return;
  }
  MlirValue splits = NO_VALUE;
  if (atLaunch)
    splits = maxBy(host, atLaunch->count.value, 1);
  else if (a->problem->isPartial)
    splits = constIndex(host, a->problem->splitKv);
  a->item = beginWorkItem(host, a->problem, a->tiling, a->rule->guards, splits);
  if (a->tiling->kind == TALL_KERNEL)
    nameKernel(&a->item.kernel, "tall");
  if (a->tiling->kind == NARROW_KERNEL)
    nameKernel(&a->item.kernel, "narrow");
  else if (isPresent(a->problem->doubts))
    enterIfInDoubt(&a->item.kernel.body, &a->item);
}

static void emitPart(Builder *b, const Attention *a, const LaunchSplits *atLaunch) {
  const Problem *problem = a->problem;
  const Tiling *tiling = a->tiling;
  const SoftmaxRule *rule = a->rule;
  MlirType outType = tileType(f32Type(b), tiling->rows, tiling->valueWidth);
  Softmax state = beginSoftmax(b, rule->guards, outType, a->item.hasKeys);
  if (rule->threshold)
    state.limit = constFloat(b, typeOf(state.max), -INFINITY);
  if (isPerToken(problem->vScale))
    state.unit = constZero(b, typeOf(state.max));
  if (isFp8(tiling->operandType))
    *(isPresent(state.unit) ? &state.topUnit : &state.lift) = constZero(b, typeOf(state.max));
  Totals totals = endSoftmax(b, rule, foldKeys(b, a, state));
  MlirValue isLive = isPresent(problem->qLens) ? a->item.rows.isLive : NO_VALUE;
  totals.isEmpty = findEmptyRows(b, rule->guards, totals.sum, isLive);
  totals.outFactor = scaleBy(b, totals.outFactor, dropoutRate(problem).scale);
  if (isPresent(problem->vScale) && !isPerToken(problem->vScale))
    totals.outFactor =
        mulf(b, totals.outFactor,
             loadPerSequence(b, &a->item.sequence, problem->vScale, VALUES(a->item.kvHead)));
  if (tiling->kind == NARROW_KERNEL)
    storeDoubts(b, &a->item, totals);
  if (atLaunch)
    storeWholeOrPartial(b, a, totals, atLaunch->workspace);
  else if (problem->isPartial)
    storePartial(b, a, totals);
  else
    storeWhole(b, a, asWhole(b, a, totals));
}

void emitAttentionKernel(Builder *host, const Problem *problem, const Tiling *tiling,
                         const SoftmaxRule *rule, const LaunchSplits *atLaunch) {
  Attention a = {.problem = problem, .tiling = tiling, .rule = rule};
  beginAttention(host, &a, atLaunch);
  Builder *b = &a.item.kernel.body;
  a.scoring = beginScoring(b, problem, &a.item.sequence, a.item.rows.head, a.item.kvHead);
  if (isPerToken(problem->qScale))
    a.scoring.factor = mulf(b, a.scoring.factor, loadQueryFactors(b, &a.item));
  a.queries = loadQueries(b, &a);
  for (; a.firstColumn < problem->dValue; a.firstColumn += tiling->valueWidth)
    emitPart(b, &a, atLaunch);
}
