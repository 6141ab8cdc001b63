#include "Transforms/Blockwise/WorkItem.h"

#include "Transforms/Blockwise/BlockMap.h"
#include "Transforms/Blockwise/CacheBlocks.h"
#include "Transforms/Buffers.h"
#include "Transforms/Quantize.h"

static Rows placeRows(Builder *b, const Problem *problem, const Tiling *tiling,
                      const Sequence *sequence, MlirValue kvHead) {
  int64_t group = groupSize(problem);
  MlirValue firstRow = mulBy(b, sequence->tile, tiling->rows);
  MlirValue row = addi(b, rowNumbers(b, tiling->rows), firstRow);
  Rows rows = {.head = mulBy(b, kvHead, group)};
  if (group > 1)
    rows.head = addi(b, remBy(b, row, group), rows.head);
  rows.position = rows.storedPosition = divBy(b, row, group);
  bool isRagged = problem->layout == LAYOUT_THD || problem->nCtxQ == DYNAMIC ||
                  problem->nCtxQ * group % tiling->rows != 0;
  if (isRagged)
    rows.isStored = rows.isLive = cmpi(b, INT_LT, rows.storedPosition, sequence->storedRows);
  if (isPresent(problem->qLens))
    rows.isLive = cmpi(b, INT_LT, rows.storedPosition, sequence->qLength);
  if (isPresent(rows.isLive))
    rows.position = minsi(b, rows.position, maxBy(b, addBy(b, sequence->qLength, -1), 0));
  rows.diagonal = diagonalOf(b, problem, sequence, rows.position);
  return rows;
}

static Visible visibleKeys(Builder *b, const Problem *problem, const Tiling *tiling,
                           const Sequence *sequence) {
  return viewOfTile(b, problem, sequence, (TileKind){.size = tiling->rows}).columns;
}

/// Narrows the keys to one split's share of the blocks. Without a guard only the keys that all
/// rows see are shared out, so that every row sees the first key of every split that has any.
static Visible shareOfSplit(Builder *b, const Tiling *tiling, Guards guards, Visible keys,
                            MlirValue split, MlirValue splits) {
  MlirValue sharedEnd = guards.finiteStart ? keys.end : keys.commonEnd;
  MlirValue blocks = ceilDivBy(b, distance(b, keys.begin, sharedEnd), tiling->keys);
  MlirValue length = divui(b, addi(b, blocks, addBy(b, splits, -1)), splits);
  length = mulBy(b, length, tiling->keys);
  MlirValue begin = addi(b, keys.begin, muli(b, length, split));
  MlirValue end = addi(b, begin, length);
  end = choose(b, cmpi(b, INT_LT, end, sharedEnd), end, keys.end);
  keys.begin = begin;
  keys.end = choose(b, cmpi(b, INT_LT, begin, sharedEnd), end, begin);
  keys.commonEnd = minsi(b, keys.commonEnd, keys.end);
  return keys;
}

static void cutKeys(Builder *b, WorkItem *item, Visible keys) {
  const Tiling *tiling = item->tiling;
  if (startsWithinVectors(item->problem)) {
    cutAtVectors(b, item, keys);
    return;
  }
  bool hasWindow = reachLeft(item->problem) >= 0;
  if (hasWindow && tiling->isBatchInvariant) {
    // A tile's first visible key depends on its other rows, so blocks count from the sequence's.
    MlirValue excess = remBy(b, subi(b, keys.begin, item->sequence.kvStart), tiling->keys);
    MlirValue hasKeys = cmpi(b, INT_LT, keys.begin, keys.end);
    item->firstVisible = keys.begin;
    keys.begin = choose(b, hasKeys, subi(b, keys.begin, excess), keys.begin);
  }
  item->keys = cutIntoBlocks(b, keys, tiling->keys,
                             hasWindow && (item->problem->nCtxQ != 1 || tiling->isBatchInvariant));
}

WorkItem workItemAt(Builder *b, const Problem *problem, const Tiling *tiling, Sequence sequence,
                    MlirValue kvHead) {
  WorkItem item = {problem, tiling, .kvHead = kvHead, .sequence = sequence};
  item.hasKeys = cmpi(b, INT_GT, sequence.kvLength, constI32(b, 0));
  item.rows = placeRows(b, problem, tiling, &sequence, kvHead);
  cutKeys(b, &item, visibleKeys(b, problem, tiling, &sequence));
  return item;
}

/// Splits have equal shares of the listed blocks, wherever those lie.
static void listKeys(Builder *b, WorkItem *item, MlirValue lists) {
  const Problem *problem = item->problem;
  Visible keys = visibleKeys(b, problem, item->tiling, &item->sequence);
  item->keys = (BlockRange){keys.begin, .end = keys.end, .size = item->tiling->keys};
  BlockList *list = &item->keys.list;
  *list = loadBlockList(b, problem, item->tiling, lists, &item->kernel, item->kvHead);
  if (isPresent(problem->kvStarts) || reachLeft(problem) >= 0)
    item->firstVisible = keys.begin;
  if (!isPresent(item->splits))
    return;
  MlirValue share = addi(b, list->bounds[LIST_PARTS], addBy(b, item->splits, -1));
  share = divui(b, share, item->splits);
  MlirValue begin = muli(b, share, item->split), end = addi(b, begin, share);
  MlirValue *bounds = list->bounds, whole = bounds[0];
  bounds[0] = begin;
  for (int part = 1; part <= LIST_PARTS; part++) {
    bool isEmpty = isSame(bounds[part], whole);
    whole = bounds[part];
    bounds[part] = isEmpty ? bounds[part - 1] : clampi(b, whole, begin, end);
  }
}

/// If the keys are split, the combine reads every row. Such a sequence then only has no keys.
static void leaveShortSequences(Builder *b, const Problem *problem, const Tiling *tiling,
                                Sequence *sequence, MlirValue splits) {
  MlirValue isLong = cmpi(b, INT_GT, sequence->storedRows, asLength(b, problem->leftPositions));
  MlirValue isNeeded = ori(b, isLong, xorBy(b, sequence->exists, 1));
  if (isPresent(splits)) {
    isNeeded = ori(b, isNeeded, cmpi(b, INT_GT, splits, constIndex(b, 1)));
    sequence->kvLength = choose(b, isLong, sequence->kvLength, sequence->kvStart);
  }
  enterIf(b, andi(b, isNeeded, hasRows(b, problem, sequence, tiling->rows)));
}

static void takeSplit(Builder *b, WorkItem *item, Guards guards) {
  Visible keys = visibleKeys(b, item->problem, item->tiling, &item->sequence);
  cutKeys(b, item, shareOfSplit(b, item->tiling, guards, keys, item->split, item->splits));
}

WorkItem beginDealtWorkItem(Builder *host, const Deal *deal, const Tiling *tiling, Guards guards,
                            Hand *hand) {
  SequenceGrid grid = beginDealtGrid(host, deal, tiling->rows, hand);
  Builder *b = &grid.kernel.body;
  WorkItem item = workItemAt(b, deal->problem, tiling, grid.sequence, grid.kvHead);
  item.kernel = grid.kernel;
  item.split = grid.split;
  item.splits = hand->splits;
  takeSplit(b, &item, guards);
  return item;
}

WorkItem beginWorkItem(Builder *host, const Problem *problem, const Tiling *tiling, Guards guards,
                       MlirValue splits) {
  MlirValue lists = isPresent(problem->blocks) ? emitBlockLists(host, problem, tiling) : NO_VALUE;
  SequenceGrid grid = beginSequenceGrid(host, problem, (TileKind){.size = tiling->rows}, splits);
  // Most masks are triangular too.
  if (reachRight(problem) >= 0 || isPresent(lists))
    setAttribute(grid.kernel.op, WORK_GROWS_ATTRIBUTE, unitAttribute(host));
  Builder *b = &grid.kernel.body;
  if (isPresent(problem->leftPositions))
    leaveShortSequences(b, problem, tiling, &grid.sequence, splits);
  WorkItem item = workItemAt(b, problem, tiling, grid.sequence, grid.kvHead);
  item.kernel = grid.kernel;
  if (isPresent(splits)) {
    item.split = grid.split;
    item.splits = castInt(b, splits, intType(b, 32));
  }
  if (isPresent(lists)) {
    listKeys(b, &item, lists);
    deallocate(host, lists);
  } else if (isPresent(splits)) {
    takeSplit(b, &item, guards);
  }
  return item;
}

Place placeOfRows(Builder *b, const WorkItem *item) {
  return (Place){.batch = item->sequence.batch,
                 .head = item->rows.head,
                 .position = addi(b, item->rows.storedPosition, item->sequence.firstQuery)};
}

Place placeOfKeys(Builder *b, const WorkItem *item, MlirValue keys) {
  const Problem *problem = item->problem;
  const Sequence *sequence = &item->sequence;
  Place place = {.batch = sequence->batch, .head = item->kvHead};
  if (!isPresent(problem->blockTable)) {
    place.position = addi(b, keys, sequence->firstKey);
    return place;
  }
  // Keys past the end look up the last page again. They are masked, whatever it is.
  MlirValue entry = minsi(b, divBy(b, keys, problem->pageSize), sequence->lastEntry);
  MlirValue page =
      loadTile(b, problem->blockTable, VALUES(sequence->batch, entry), VALUES(sequence->hasTable));
  // Unsigned, so that one scalar instruction catches negative pages too.
  place.batch = minui(b, page, sequence->lastPage);
  place.position = remBy(b, keys, problem->pageSize);
  return place;
}

MlirValue keysExist(Builder *b, const WorkItem *item, MlirValue keys) {
  MlirValue exists = cmpi(b, INT_LT, keys, item->keys.end);
  return isPresent(item->firstVisible) ? andi(b, exists, cmpi(b, INT_GE, keys, item->firstVisible))
                                       : exists;
}

/// Loads are bounded in whole blocks too, so that a back end may fetch the next block early.
MlirValue loadKeyBlock(Builder *b, const WorkItem *item, MlirValue cache, Features columns,
                       MlirValue firstKey) {
  MlirValue keys = addi(b, rowNumbers(b, item->tiling->keys), firstKey);
  MlirValue exists = keysExist(b, item, keys);
  Place place = placeOfKeys(b, item, keys);
  place.feature = columns.index;
  Values indices = cutIndices(b, cache, indicesOf(b, item->problem->keyDims, place));
  MlirValue block = loadTile(b, cache, indices, VALUES(exists, columns.exists));
  setAttribute(definingOp(block), IGNORES_MASKED_ROWS_ATTRIBUTE, unitAttribute(b));
  return castOperand(b, block, item->tiling->operandType);
}

/// Whether every block lies inside the mask and the bias, even where it passes the last key.
static bool blocksStayInside(const WorkItem *item) {
  const Problem *problem = item->problem;
  return problem->nCtxKv != DYNAMIC && problem->nCtxKv % item->tiling->keys == 0 &&
         !isPresent(problem->kvStarts) && reachLeft(problem) < 0;
}

ScorePlace placeOfScores(Builder *b, const WorkItem *item, Block block) {
  const Problem *problem = item->problem;
  const Tiling *tiling = item->tiling;
  MlirValue keys = addi(b, columnNumbers(b, tiling->keys), block.first);
  ScorePlace place = {item->rows.position, item->rows.diagonal, keys, .isWhole = block.isWhole,
                      .isMixed = block.isMixed};
  if (block.edges != NO_EDGES && !blocksStayInside(item))
    place.key = minsi(b, keys, addBy(b, item->keys.end, -1));
  place.isWithin =
      withinEdges(b, keys, item->keys.end, reachOfQueries(problem), place.diagonal, block.edges);
  if (block.edges == BOTH_EDGES && startsWithinVectors(problem) && !isPresent(problem->blocks))
    place.isWithin = andi(b, place.isWithin, cmpi(b, INT_GE, keys, item->firstVisible));
  if (!isPresent(problem->blocks))
    return place;
  if (block.edges != NO_EDGES && isPresent(problem->kvStarts))
    place.isWithin = andi(b, place.isWithin, cmpi(b, INT_GE, keys, item->keys.begin));
  if (problem->blockRows * groupSize(problem) % tiling->rows == 0)
    place.anyPosition = divBy(b, mulBy(b, item->sequence.tile, tiling->rows), groupSize(problem));
  place.anyKey = problem->blockKeys % tiling->keys == 0 ? block.first : NO_VALUE;
  return place;
}
