// The kernel for dk and dv. Keys are its rows, so it computes transposed scores, and each of its
// four products finds its left operand in place. It visits each query head of the group in turn.
#include "Transforms/Blockwise/BlockMap.h"
#include "Transforms/Blockwise/Gradients.h"
#include "Transforms/Blockwise/OnlineSoftmax.h"
#include "Transforms/Buffers.h"

enum { DK, DV };

typedef struct KeyTile {
  const Problem *problem;
  const Tiling *tiling;
  const RowStatistics *workspace;
  Sequence sequence;
  MlirValue kvHead;
  Features head, value;
  Place place;
  MlirValue key;      ///< Mx1. Those past the last live key repeat it.
  MlirValue diagonal; ///< Mx1: the query that `key` is aligned with.
  MlirValue isLive;   ///< Null, or false for padding: keys that no query sees.
  MlirValue isStored;
  MlirValue k, v;
  BlockRange queries;
  Kernel kernel;
  MlirValue lists; ///< Null without a block map.
} KeyTile;

static void placeKeys(Builder *b, KeyTile *t) {
  const Problem *problem = t->problem;
  const Sequence *sequence = &t->sequence;
  int rows = t->tiling->rows;
  MlirValue zero = constI32(b, 0), first = mulBy(b, sequence->tile, rows);
  MlirValue keys = t->key = addi(b, rowNumbers(b, rows), first);
  t->place = (Place){
      .batch = sequence->batch, .head = t->kvHead, .position = addi(b, keys, sequence->firstKey)};
  if (problem->layout == LAYOUT_THD || problem->nCtxKv == DYNAMIC || problem->nCtxKv % rows != 0)
    t->isStored = cmpi(b, INT_LT, keys, sequence->storedKeys);
  Visible live = findLiveKeys(b, problem, sequence);
  t->isLive = isKnownAtLeast(live.end, sequence->storedKeys) ? t->isStored
                                                             : cmpi(b, INT_LT, keys, live.end);
  if (!isKnownAtLeast(zero, live.begin))
    t->isLive = both(b, t->isLive, cmpi(b, INT_GE, keys, live.begin));
  if (isPresent(t->isLive))
    t->key = minsi(b, keys, maxBy(b, addBy(b, live.end, -1), 0));

  t->diagonal = subi(b, keys, diagonalOf(b, problem, sequence, zero));
  Visible queries = viewOfTile(b, problem, sequence, (TileKind){rows, .hasKeys = true}).columns;
  t->queries = cutIntoBlocks(b, queries, t->tiling->keys, reachRight(problem) >= 0);
}

static MlirValue loadKeyRows(Builder *b, const KeyTile *t, MlirValue array, Features columns) {
  return castFloat(b, loadRows(b, array, t->problem->keyDims, t->place, t->isLive, columns),
                   t->tiling->operandType);
}

static Place placeOfQueries(Builder *b, const KeyTile *t, MlirValue head, MlirValue positions) {
  return (Place){.batch = t->sequence.batch,
                 .head = head,
                 .position = addi(b, positions, t->sequence.firstQuery)};
}

static MlirValue loadQueryBlock(Builder *b, const KeyTile *t, MlirValue array, Features columns,
                                MlirValue head, MlirValue first) {
  MlirValue positions = addi(b, rowNumbers(b, t->tiling->keys), first);
  MlirValue exists = cmpi(b, INT_LT, positions, t->queries.end);
  MlirValue block = loadRows(b, array, t->problem->queryDims, placeOfQueries(b, t, head, positions),
                             exists, columns);
  setAttribute(definingOp(block), IGNORES_MASKED_ROWS_ATTRIBUTE, unitAttribute(b));
  return castFloat(b, block, t->tiling->operandType);
}

static Values addQueryBlock(Builder *b, const KeyTile *t, const Scoring *scoring,
                            HeadFactors factors, const BlockLoops *loops) {
  const Problem *problem = t->problem;
  MlirValue first = loops->block.first;
  MlirValue q = loadQueryBlock(b, t, problem->q, t->head, scoring->head, first);
  MlirValue dOut = loadQueryBlock(b, t, problem->backward.dOut, t->value, scoring->head, first);
  MlirValue positions = addi(b, columnNumbers(b, t->tiling->keys), first);
  ScorePlace place = {.position = positions,
                      .key = t->key,
                      .isWhole = loops->block.isWhole,
                      .isMixed = loops->block.isMixed};
  if (isPresent(problem->blocks)) {
    place.anyPosition = problem->blockRows % t->tiling->keys == 0 ? first : NO_VALUE;
    if (problem->blockKeys % t->tiling->rows == 0)
      place.anyKey = mulBy(b, t->sequence.tile, t->tiling->rows);
  }
  MlirValue exists = NO_VALUE;
  if (loops->block.edges != NO_EDGES) {
    exists = cmpi(b, INT_LT, positions, t->queries.end);
    place.position = minsi(b, positions, addBy(b, t->queries.end, -1));
  }
  place.diagonal = diagonalOf(b, problem, &t->sequence, place.position);
  place.isWithin = withinEdges(b, positions, t->queries.end, reachOfKeys(problem), t->diagonal,
                               loops->block.edges);
  RowStatistics columns = loadStatistics(b, problem, t->workspace,
                                         placeOfQueries(b, t, scoring->head, positions), exists);

  MlirValue dots = dotProducts(b, t->k, q);
  MlirValue ofWeights = dotProducts(b, t->v, dOut);
  Scores scores = scoreBlock(b, scoring, dots, place);
  BlockGradients block = differentiateBlock(b, problem, &scores, ofWeights, columns, factors);
  const MlirValue *sums = loops->loop.carried.items;
  MlirValue weights =
      roundWeights(b, t->workspace->truncationBias, zeroUnless(b, scores.isKept, block.weights),
                   t->tiling->operandType);
  MlirValue dv = buildProduct(b, weights, readAgain(b, t->tiling, dOut), false, sums[DV]);
  MlirValue ofDots =
      roundWeights(b, t->workspace->truncationBias, block.ofDots, t->tiling->operandType);
  MlirValue dk = buildProduct(b, ofDots, readAgain(b, t->tiling, q), false, sums[DK]);
  return joinValues(b, VALUES([DK] = dk, [DV] = dv), NO_VALUES);
}

static Values addHead(Builder *b, const KeyTile *t, MlirValue head, Values sums) {
  Scoring scoring = beginScoring(b, t->problem, &t->sequence, head, t->kvHead);
  HeadFactors factors = loadHeadFactors(b, t->problem, &t->sequence, head, t->kvHead);
  BlockLoops loops = {b, t->queries, .carried = sums};
  if (isPresent(t->lists))
    loops.range.list = loadBlockList(b, t->problem, t->tiling, t->lists, &t->kernel, head);
  while (beginBlockLoop(&loops))
    endBlockLoop(&loops, addQueryBlock(&loops.loop.body, t, &scoring, factors, &loops));
  return loops.carried;
}

static Values addHeads(Builder *b, const KeyTile *t, Values sums) {
  int64_t group = groupSize(t->problem);
  MlirValue first = mulBy(b, t->kvHead, group);
  if (group == 1)
    return addHead(b, t, first, sums);
  MlirValue end = addBy(b, first, group);
  Loop heads = beginFor(b, first, end, constI32(b, 1), sums);
  return endFor(&heads, addHead(&heads.body, t, heads.index, heads.carried));
}

/// Padding's own row may hold anything, since a key of zeros can have a weight that overflows.
static void storeGradient(Builder *b, const KeyTile *t, ClauseId clause, MlirValue sum,
                          Features columns) {
  MlirValue output = gradientOf(t->problem, clause);
  MlirValue gradient = castFloat(b, sum, elementTypeOf(output));
  if (!isSame(t->isLive, t->isStored))
    gradient = zeroUnless(b, t->isLive, gradient);
  storeRows(b, gradient, output, t->problem->keyDims, t->place, t->isStored, columns);
}

void emitKeyGradientKernel(Builder *host, const Problem *problem, const Tiling *tiling,
                           const RowStatistics *workspace) {
  MlirValue lists = isPresent(problem->blocks) ? emitBlockLists(host, problem, tiling) : NO_VALUE;
  SequenceGrid grid =
      beginSequenceGrid(host, problem, (TileKind){tiling->rows, .hasKeys = true}, NO_VALUE);
  nameKernel(&grid.kernel, "dk_dv");
  if (reachRight(problem) >= 0)
    setAttribute(grid.kernel.op, WORK_SHRINKS_ATTRIBUTE, unitAttribute(host));
  Builder *b = &grid.kernel.body;
  KeyTile t = {problem,       tiling, workspace, grid.sequence, grid.kvHead, .kernel = grid.kernel,
               .lists = lists};
  if (isPresent(lists))
    deallocate(host, lists);
  t.head = features(b, problem->dHead, tiling->headWidth);
  t.value = features(b, problem->dValue, tiling->valueWidth);
  placeKeys(b, &t);
  t.k = loadKeyRows(b, &t, problem->k, t.head);
  t.v = loadKeyRows(b, &t, problem->v, t.value);
  MlirValue dk = constZero(b, withElement(typeOf(t.k), f32Type(b)));
  MlirValue dv = constZero(b, withElement(typeOf(t.v), f32Type(b)));
  const MlirValue *sums =
      addHeads(b, &t, joinValues(b, VALUES([DK] = dk, [DV] = dv), NO_VALUES)).items;
  HeadFactors factors =
      loadHeadFactors(b, problem, &t.sequence, mulBy(b, t.kvHead, groupSize(problem)), t.kvHead);
  MlirValue scale = timesIf(b, constF32(b, problem->scale), factors.k);
  storeGradient(b, &t, CLAUSE_K, mulf(b, sums[DK], scale), t.head);
  storeGradient(b, &t, CLAUSE_V, timesIf(b, sums[DV], factors.v), t.value);
}
