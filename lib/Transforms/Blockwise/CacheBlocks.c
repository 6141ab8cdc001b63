#include "Transforms/Blockwise/CacheBlocks.h"

#include "Transforms/Quantize.h"

bool startsWithinVectors(const Problem *problem) {
  return problem->isVectorized && (isPresent(problem->kvStarts) || reachLeft(problem) >= 0);
}

static MlirValue roundDownTo(Builder *b, MlirValue x, int64_t step) {
  return mulBy(b, divBy(b, x, step), step);
}

/// GATHERED_ROWS is a multiple of every vector's size, and lets a wave share a page too.
void cutAtVectors(Builder *b, WorkItem *item, Visible keys) {
  MlirValue hasKeys = cmpi(b, INT_LT, keys.begin, keys.end);
  item->firstVisible = keys.begin;
  if (item->tiling->isBatchInvariant) {
    // A tile's first visible key depends on its other rows, so blocks count from the sequence's.
    MlirValue first = roundDownTo(b, item->sequence.kvStart, GATHERED_ROWS);
    keys.begin = addi(b, first, roundDownTo(b, subi(b, keys.begin, first), item->tiling->keys));
  } else {
    keys.begin = roundDownTo(b, keys.begin, GATHERED_ROWS);
  }
  keys.end = choose(b, hasKeys, keys.end, keys.begin);
  keys.commonBegin = maxsi(b, keys.commonBegin, item->firstVisible);
  keys.commonEnd = minsi(b, keys.commonEnd, keys.end);
  item->keys = cutIntoBlocks(b, keys, item->tiling->keys, true);
}

/// Indices are worked out as for k, down a column, so that the two share their page numbers.
static Values asRows(Builder *b, Values columns) {
  MlirValue *rows = ARENA_NEW(b->arena, MlirValue, columns.count);
  for (int i = 0; i < columns.count; i++)
    rows[i] = asRow(b, columns.items[i]);
  return (Values){rows, columns.count};
}

static MlirValue columnsExist(Builder *b, const WorkItem *item, MlirValue firstKey) {
  return keysExist(b, item, addi(b, columnNumbers(b, item->tiling->keys), firstKey));
}

/// Whole vectors are loaded, and past the end the last page's again. An edge block then clears the
/// padding, since `0 * NaN` is not 0.
MlirValue loadTransposedValues(Builder *b, const WorkItem *item, Block block) {
  const Problem *problem = item->problem;
  int64_t x = vectorSizeOf(problem->v);
  MlirValue keys = addi(b, rowNumbers(b, item->tiling->keys), block.first);
  MlirValue exists = NO_VALUE;
  if (isPresent(item->firstVisible)) {
    MlirValue firstVector = divBy(b, item->firstVisible, x);
    exists = cmpi(b, INT_GE, divBy(b, keys, x), firstVector);
  }
  MlirValue features = rowNumbers(b, item->tiling->valueWidth), isFeature = NO_VALUE;
  if (problem->dValue < item->tiling->valueWidth)
    isFeature = cmpi(b, INT_LT, features, constI32(b, problem->dValue));

  Place place = placeOfKeys(b, item, keys);
  // Where every block starts a page, the places within the pages stay the same.
  int64_t alignment = startsWithinVectors(problem) ? GATHERED_ROWS : item->tiling->keys;
  if (alignment % problem->pageSize == 0)
    place.position = remBy(b, rowNumbers(b, item->tiling->keys), problem->pageSize);
  place.feature = constI32(b, 0);
  Values cut = asRows(b, cutIndices(b, problem->v, indicesOf(b, problem->valueDims, place)));
  Values indices = VALUES(cut.items[0], cut.items[1], cut.items[2],
                          addBy(b, features, problem->firstValue), cut.items[4]);
  MlirValue values = loadTile(b, problem->v, indices, VALUES(asRow(b, exists), isFeature));
  if (block.edges != NO_EDGES)
    values = zeroUnless(b, columnsExist(b, item, block.first), values);
  return castOperand(b, values, item->tiling->operandType);
}

MlirValue loadKeyFactors(Builder *b, const WorkItem *item, ClauseId tensor, MlirValue firstKey) {
  const Problem *problem = item->problem;
  MlirValue factors = clauseValue(problem, factorOf(tensor));
  if (!isPerToken(factors))
    return NO_VALUE;
  MlirValue keys = addi(b, rowNumbers(b, item->tiling->keys), firstKey);
  Values indices = factorIndices(b, factors, problem->layout, clauseValue(problem, tensor),
                                 placeOfKeys(b, item, keys));
  MlirValue exists = columnsExist(b, item, firstKey);
  return loadTile(b, factors, asRows(b, indices), VALUES(exists));
}

MlirValue loadQueryFactors(Builder *b, const WorkItem *item) {
  const Problem *problem = item->problem;
  if (!isPerToken(problem->qScale))
    return NO_VALUE;
  Values indices =
      factorIndices(b, problem->qScale, problem->layout, problem->q, placeOfRows(b, item));
  return loadTile(b, problem->qScale, indices, VALUES(item->rows.isLive));
}
